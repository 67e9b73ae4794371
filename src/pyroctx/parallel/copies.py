"""deep_copy, between NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyroctx.hooks import _bus
from pyroctx.parallel.chunks import Chunks
from pyroctx.parallel.spaces import Space

_LEAST_CHUNK_BYTES = 2 << 20  # a smaller copy is over before a worker wakes


def _source_for(dst: NDArray[Any], src: ArrayLike) -> NDArray[Any]:
    """`src` in the shape of `dst`. Raises if the copy would fail or lose its meaning."""
    if not isinstance(dst, np.ndarray):
        raise TypeError(f"dst must be a NumPy array, not {type(dst).__name__}")
    if not dst.flags.writeable:
        raise ValueError("dst is read-only")
    if isinstance(src, int | float | complex):
        value = np.empty((), dst.dtype)
        np.copyto(value, src)  # by NumPy's rules for a Python number
        return np.broadcast_to(value, dst.shape)
    source = np.asarray(src)
    if source.ndim and source.shape != dst.shape:
        raise ValueError(
            f"cannot copy src of shape {source.shape} into dst of shape {dst.shape}:"
            " the shapes must be equal, or src a scalar"
        )
    if not np.can_cast(source.dtype, dst.dtype, "same_kind"):
        raise TypeError(
            f"cannot copy src of type {source.dtype} into dst of type {dst.dtype}:"
            " convert it with astype first"
        )
    return source if source.ndim else np.broadcast_to(source, dst.shape)


def run_copy(
    dst: NDArray[Any], src: ArrayLike, dst_name: str, src_name: str, where: object
) -> None:
    source, space = _source_for(dst, src), Space(where)
    pieces = min(space.threads, dst.nbytes // _LEAST_CHUNK_BYTES)
    with space, _bus.copy_scope(dst_name, "Host", src_name, "Host", dst.nbytes):
        # Only a single copy can see an overlap, and take care of it.
        if pieces < 2 or not dst.ndim or np.may_share_memory(dst, source):
            np.copyto(dst, source)
            return
        axis = max(range(dst.ndim), key=lambda at: (dst.shape[at] > 1, abs(dst.strides[at])))
        target, source = np.asarray(dst).swapaxes(0, axis), source.swapaxes(0, axis)
        chunks = Chunks(len(target), -(-len(target) // pieces))
        space.write(lambda chunk: np.copyto(target[chunk], source[chunk]), chunks)
