"""The files of the companion `jax`: a note on the regions whose time is not that of their work."""

import struct
from collections import Counter
from collections.abc import Iterable

from pyroctx.reports import BadFile, Figure, File, Part, Reader, Summary

_RECORD, _FIELDS = 64, struct.Struct("<IIQQ")
# Work that outlasts its region by less than either of these changes no conclusion.
_LEAST_NS, _LEAST_SHARE = 10_000_000, 0.05
_MOST_NAMED = 5


def _name(file: File, path: int) -> str:
    names = []
    while path:
        path, name, *_ = file.paths[path]
        names.append(name)
    return "/".join(reversed(names))


def _listing(items: Iterable[str]) -> str:
    named = list(items)
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"{len(named) - _MOST_NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))


class JaxReader(Reader):
    version = 1
    order = 90

    def __init__(self) -> None:
        self._traced: set[str] = set()
        self._after_ns: Counter[str] = Counter()  # in the process that has the most

    def add(self, part: Part) -> None:
        file = part.file
        for kind, offset, size in file.records:
            if kind != _RECORD:
                continue
            if size < _FIELDS.size:
                raise BadFile(f"damaged: the record at byte {offset} is too short")
            path, traced, inside_ns, after_ns = _FIELDS.unpack_from(file.data, offset)
            if path not in file.paths:  # it is being written
                continue
            if traced:
                self._traced.add(file.paths[path][1])
            if after_ns >= max(_LEAST_NS, _LEAST_SHARE * inside_ns):
                self._after_ns |= {_name(file, path): after_ns}

    def finish(self, summary: Summary) -> None:
        sentences = []
        if late := sorted(self._after_ns.items(), key=lambda each: (-each[1], each[0])):
            text = Figure("ns").text
            names = _listing(f"{name} (by at least {text(ns)})" for name, ns in late)
            sentences.append(
                f"JAX runs asynchronously, and its work outlasted {names}. That time shows in"
                " whatever waits for the result. To time the work, call jax.block_until_ready on"
                " the result inside the region."
            )
        if self._traced:
            sentences.append(
                f"JAX only traced {_listing(sorted(self._traced))}: a region inside jit times the"
                " tracing, and not the compiled code. Mark the call of the compiled function, or"
                " use jax.named_scope for JAX's own profiler."
            )
        if sentences:
            summary.notes.append(" ".join(sentences))
