"""parallel_scan: each chunk is scanned alone, and then the total before it is put in front."""

import functools
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyroctx.hooks._bus import kernel
from pyroctx.parallel.chunks import Chunks
from pyroctx.parallel.dispatch import check_callable
from pyroctx.parallel.spaces import Space

Array = NDArray[Any]
Op = Callable[[Any, Any], Any]


def _as_ufunc(op: Op) -> np.ufunc:
    """Anything else, np.matmul too, becomes a ufunc of objects that takes one element at a time."""
    if isinstance(op, np.ufunc) and not op.signature:
        return op
    return np.frompyfunc(op, 2, 1)


def _scan_chunk(body: Callable[[slice], ArrayLike], op: Op, chunk: slice) -> tuple[Array, Array]:
    """The chunk's running totals, and an empty array like its values."""
    values = np.asarray(body(chunk))
    if values.shape[:1] != (length := chunk.stop - chunk.start,):
        raise ValueError(
            f"the body of a scan must return one value for each index: it returned shape"
            f" {values.shape} for the {length} indices from {chunk.start}"
        )
    ufunc = _as_ufunc(op)
    elements = values if ufunc is op else np.fromiter(values, object, length)
    return ufunc.accumulate(elements), np.empty((0, *values.shape[1:]), values.dtype)


def _seed(initial: Any, pieces: list[Array]) -> Array:
    """`initial` as an array of one element, of the type of the result."""
    dtypes = {piece.dtype for piece in pieces}
    if pieces[0].dtype == object and pieces[0].ndim == 1:
        return np.fromiter([initial], object)
    # A Python number takes the type of the values, as it does in NumPy's arithmetic.
    typed = initial if isinstance(initial, int | float | complex) else np.asarray(initial)
    return np.full((1, *pieces[0].shape[1:]), initial, np.result_type(*dtypes, typed))


def _join(
    space: Space, chunks: Chunks, pieces: list[Array], op: np.ufunc, exclusive: bool, initial: Any
) -> Array:
    # Arrays of one element, unlike scalars, wrap round with no warning, as the pieces did.
    carries = [None if initial is None else _seed(initial, pieces)]
    for piece in pieces[:-1]:
        carries.append(piece[-1:].copy() if carries[-1] is None else op(carries[-1], piece[-1:]))
    dtypes = {each.dtype for each in (*pieces, *carries) if each is not None}
    result = np.empty((chunks.n, *pieces[0].shape[1:]), np.result_type(*dtypes))

    def finish(index: int) -> None:
        piece, carry, into = pieces[index], carries[index], result[chunks[index]]
        if exclusive:
            into[:1] = op.reduce(piece[:0], keepdims=True) if carry is None else carry
            piece, into = piece[:-1], into[1:]
        if carry is None:
            into[...] = piece
        else:
            op(carry, piece, out=into)

    space.write(finish, range(len(chunks)))
    return result


def run_scan(
    label: str,
    n: SupportsIndex,
    body: Callable[[slice], ArrayLike],
    op: Op | None,
    exclusive: bool,
    initial: Any,
    where: object,
    chunk: SupportsIndex | None,
) -> Array:
    op = np.add if op is None else op
    check_callable(body=body, op=op)
    ufunc = _as_ufunc(op)
    if exclusive and initial is None and ufunc.identity is None:
        name = getattr(op, "__name__", op)
        raise ValueError(f"an exclusive scan needs `initial`, because {name} has no identity")
    space, chunks = Space(where), Chunks(n, chunk)
    scanned: list[tuple[Array, Array]] = []
    with space, kernel(label, "scan"):
        space.run(functools.partial(_scan_chunk, body, op), chunks or [slice(0, 0)], scanned.append)
        result = _join(space, chunks, [piece for piece, _ in scanned], ufunc, exclusive, initial)
        like_values = scanned[0][1]
        if ufunc is op or (like_values.dtype == object and like_values.ndim == 1):
            return result
        return np.array(result.tolist()) if len(result) else like_values
