"""Figures for people to read."""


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


def figure(column: str, value: float) -> str:
    """By the unit at the end of the column's name."""
    if column.endswith("_ns"):
        return duration(value)
    return size(value) if column.endswith("_bytes") else f"{value:,}"


def heading(column: str) -> str:
    return column.removesuffix("_ns").removesuffix("_bytes").replace("_", " ")
