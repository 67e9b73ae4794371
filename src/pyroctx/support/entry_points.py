"""What is installed under pyroctx's entry-point groups: tools, sources, readers and so on.

Asking importlib.metadata takes longer than all the rest of a short job's start. So pyroctx's own
entry points are read from their file, and the other packages are searched only for other names.
"""

import functools
import importlib
import os
import sys
from collections.abc import Iterator, Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class EntryPoint:
    def __init__(self, name: str, value: str, origin: str) -> None:
        self.name = name
        self.value = value
        self.origin = origin  # the package and its version
        self.built_in = origin.startswith("pyroctx ")
        module, _, attribute = value.partition("[")[0].partition(":")
        self.module, self.attribute = module.strip(), attribute.strip()

    def load(self) -> "Any":
        names = filter(None, self.attribute.split("."))
        return functools.reduce(getattr, names, importlib.import_module(self.module))


@functools.cache
def _own() -> dict[str, dict[str, EntryPoint]]:
    """By group and name."""
    groups: dict[str, dict[str, EntryPoint]] = {}
    beside = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    folders = (each for each in [beside, *sys.path] if os.access(f"{each}/.", os.R_OK) and each)
    entries = (entry for folder in folders for entry in list(os.scandir(folder)))
    for entry in entries:
        if entry.name.startswith("pyroctx-") and entry.name.endswith(".dist-info"):
            origin = entry.name.removesuffix(".dist-info").replace("-", " ")
            with open(f"{entry.path}/entry_points.txt", encoding="utf-8") as lines:
                for line in map(str.strip, lines):
                    if line.startswith("["):
                        group = groups[line.strip("[]")] = {}
                    elif line:
                        name, value = map(str.strip, line.split("=", 1))
                        group[name] = EntryPoint(name, value, origin)
            break
    return groups


class _Group(Mapping[str, EntryPoint]):
    def __init__(self, group: str) -> None:
        self._group = group
        self._own = _own().get(group, {})

    @functools.cached_property
    def _all(self) -> dict[str, EntryPoint]:
        # Not its backport, importlib-metadata, whose import replaces the host's own package finder.
        from importlib.metadata import distributions

        found: dict[str, EntryPoint] = {}
        for package in distributions():
            try:
                points = package.entry_points.select(group=self._group)
            except (OSError, TypeError, ValueError):
                continue  # a damaged package must not hide the others, or end the job
            for point in points:
                origin = f"{package.name} {package.version}"
                found.setdefault(point.name.lower(), EntryPoint(point.name, point.value, origin))
        return dict(sorted((found | self._own).items()))

    def __getitem__(self, name: str) -> EntryPoint:
        return self._own.get(name) or self._all[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)


def built_in(group: str) -> Mapping[str, EntryPoint]:
    """pyroctx's own entry points of `pyroctx.GROUP`, sorted. No other package is searched."""
    return dict(sorted(_own().get(f"pyroctx.{group}", {}).items()))


def installed(group: str) -> Mapping[str, EntryPoint]:
    """The entry points of `pyroctx.GROUP`, by their names in lower case, sorted."""
    return _Group(f"pyroctx.{group}")
