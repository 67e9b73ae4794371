"""Figures for people to read."""

SUFFIXES = {"count": "", "ns": "_ns", "bytes": "_bytes"}


def duration(ns: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if abs(ns) >= size:
            return f"{ns / size:,.2f} {unit}"
    return f"{ns:.0f} ns"


def size(nbytes: float) -> str:
    for unit, factor in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(nbytes) >= factor:
            return f"{nbytes / factor:,.2f} {unit}"
    return f"{nbytes:.0f} B"


def text(unit: str | None, value: float | None) -> str:
    if value is None:
        return "-"
    if unit == "ns":
        return duration(value)
    if unit == "bytes":
        return size(value)
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.2f}" if 1 <= abs(value) < 1e15 else f"{value:.3g}"


def unit_of(name: str) -> str:
    """The unit of a column that declares none."""
    return "ns" if name.endswith("_ns") else "bytes" if name.endswith("_bytes") else "count"


def split(name: str, unit: str | None) -> tuple[str, str]:
    """The name without the ending that only repeats its unit, and that ending."""
    stem = name.removesuffix(SUFFIXES[unit or unit_of(name)]) or name
    return stem, name[len(stem) :]


def heading(name: str, unit: str | None = None) -> str:
    return split(name, unit)[0].replace("_", " ")
