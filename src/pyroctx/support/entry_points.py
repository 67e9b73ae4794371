"""What is installed under pyroctx's entry-point groups: tools, sources, readers and so on."""

from importlib_metadata import EntryPoint, entry_points

__all__ = ["EntryPoint", "installed"]


def installed(group: str) -> dict[str, EntryPoint]:
    """The entry points of `pyroctx.GROUP`, by their names in lower case, sorted."""
    found = entry_points(group=f"pyroctx.{group}")
    return {point.name.lower(): point for point in sorted(found, key=lambda point: point.name)}
