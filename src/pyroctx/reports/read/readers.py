"""Finding the reader of a tool's files, in the entry-point group `pyroctx.readers`."""

from collections.abc import Mapping

from pyroctx.reports.figure import Figure
from pyroctx.reports.read.files import PYTHON_FORMAT
from pyroctx.reports.read.reader import Reader
from pyroctx.support import entry_points
from pyroctx.support.entry_points import EntryPoint

Points = Mapping[str, EntryPoint]


def installed() -> Points:
    """Keep the result for a whole report: a look-up of any name but ours searches all packages."""
    return entry_points.installed("readers")


def find(points: Points, format: str) -> EntryPoint | None:
    """A Python plugin's reader may stand under its name, but a user's timer.py is not our timer."""
    format = format.lower()
    if format in points or not format.startswith(PYTHON_FORMAT):
        return points.get(format)
    point = points.get(format.removeprefix(PYTHON_FORMAT))
    return None if point and point.built_in else point


def load(point: EntryPoint) -> Reader:
    """Raises whatever a third party's code does."""
    kind = point.load()
    if not (isinstance(kind, type) and issubclass(kind, Reader)):
        raise TypeError(f"{point.value} is no subclass of pyroctx.reports.Reader")
    reader = kind()
    for name, figure in reader.columns.items():
        if not (isinstance(name, str) and isinstance(figure, Figure)):
            raise TypeError(f"its columns hold {name!r}: {figure!r}, and not a name and a Figure")
    return reader


def built_in() -> dict[str, Reader]:
    found = {name: load(point) for name, point in entry_points.built_in("readers").items()}
    return dict(sorted(found.items(), key=lambda item: item[1].order))


def implements(reader: Reader, method: str) -> bool:
    return getattr(type(reader), method) is not getattr(Reader, method)


def tool_for(need: str) -> str:
    """For advice: the first of our tools that has a column in this role, or this method."""
    for name, reader in built_in().items():
        roles = [figure.role for figure in reader.columns.values()]
        if need in roles or (hasattr(Reader, need) and implements(reader, need)):
            return name
    return "NAME"
