"""Units: how a figure is printed, and how a column's name gives its unit and its heading."""

DECLARED = ("count", "ns", "bytes")  # the units that a file may declare
COUNT_PREFIX, RATE_PREFIX = "count.", "rate."
_RATES = ("count/s", "bytes/s", "flops/s")
SUFFIXES = dict.fromkeys((*DECLARED, "flops", *_RATES), "") | {"ns": "_ns", "bytes": "_bytes"}
_PREFIXES = {"E": 1e18, "P": 1e15, "T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3}
_SYMBOLS = {"bytes": "B", "bytes/s": "B/s", "flops": "FLOP", "flops/s": "FLOP/s", "count/s": "/s"}
_UNITS_OF_WORDS = {"byte": "bytes", "nbyte": "bytes", "flop": "flops"}


def duration(ns: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if abs(ns) >= size:
            return f"{ns / size:,.2f} {unit}"
    return f"{ns:.0f} ns"


def _prefixed(value: float, symbol: str) -> str:
    for prefix, factor in _PREFIXES.items():
        if abs(value) >= factor:
            scaled = value / factor
            return f"{scaled:{',.2f' if abs(scaled) < 1e3 else '.3g'}} {prefix}{symbol}"
    return f"{value:.0f} {symbol}" if value == int(value) else f"{value:.3g} {symbol}"


def size(nbytes: float) -> str:
    return _prefixed(nbytes if abs(nbytes) >= 1e3 else round(nbytes), "B")


def text(unit: str | None, value: float | None) -> str:
    if value is None:
        return "-"
    if unit == "ns":
        return duration(value)
    if unit == "bytes":
        return size(value)
    if unit in _SYMBOLS:
        return _prefixed(value, _SYMBOLS[unit])
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.2f}" if 1 <= abs(value) < 1e15 else f"{value:.3g}"


def unit_of(name: str) -> str:
    """The unit of a column that declares none."""
    if name.startswith(RATE_PREFIX):
        return unit_of(COUNT_PREFIX + name.removeprefix(RATE_PREFIX)) + "/s"
    if name.startswith(COUNT_PREFIX):  # by its last word, as in "bytes", "GEMM FLOPs" or "io_bytes"
        words = "".join(each if each.isalnum() else " " for each in name[len(COUNT_PREFIX) :])
        return _UNITS_OF_WORDS.get(["", *words.lower().split()][-1].removesuffix("s"), "count")
    return "ns" if name.endswith("_ns") else "bytes" if name.endswith("_bytes") else "count"


def split(name: str, unit: str | None) -> tuple[str, str]:
    """The name without the ending that only repeats its unit, and that ending."""
    stem = name.removesuffix(SUFFIXES[unit or unit_of(name)]) or name
    return stem, name[len(stem) :]


def heading(name: str, unit: str | None = None) -> str:
    if unit in _RATES and name.startswith(RATE_PREFIX):
        return name.removeprefix(RATE_PREFIX) + "/s"
    if name.startswith(COUNT_PREFIX):
        return name.removeprefix(COUNT_PREFIX) or name
    return split(name, unit)[0].replace("_", " ")


def normalized(name: str) -> str:
    """For matching a column's name as people type it: in any case, with spaces, `-` or `_`."""
    return " ".join(name.replace("-", " ").replace("_", " ").split()).casefold()
