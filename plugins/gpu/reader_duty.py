"""Figures for all calls, from those that the windows of PYROCTX_GPU_DUTY covered whole.

Each path's own work is scaled by its own share of covered calls, in each process apart. So the tree
still adds up, and a region that is rare, or that was called only in a window, keeps its weight.
"""

from __future__ import annotations

from pyroctx.reports import Figure, Part, Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# For each time, the column with the part of it that stands in rows with no covered call.
_UNKNOWN = {"device_ns": "_unknown_ns", "device_idle_ns": "_unknown_idle_ns"}
COLUMNS = {name: Figure(inclusive=True) for name in _UNKNOWN.values()}
ESTIMATED = {*_UNKNOWN, "device_per_call_ns"}


def _with_descendants(own: Sequence[int], parents: Sequence[int | None]) -> list[int]:
    sums = list(own)
    for row, parent in reversed([*enumerate(parents)]):
        if parent is not None:
            sums[parent] += sums[row]
    return sums


def _factors(part: Part) -> list[float]:
    """What each row's own figures are multiplied by, or 0 if no covered call tells of it."""
    calls, covered, launches = (part.columns[key] for key in ("_calls", "_covered", "_launches"))
    factors: list[float] = []
    for row, (kind, parent) in enumerate(zip(part.kinds, part.parents, strict=True)):
        if kind != "gpu":
            factors.append(covered[row] and max(1, calls[row] / covered[row]))
        elif parent is None or not launches[row]:
            factors.append(0)
        else:  # to a whole number of launches, so that their mean stays what it was
            factors.append(round(launches[row] * factors[parent]) / launches[row])
    return factors


def estimate(part: Part) -> None:
    """For a file with windows. In a kernel's row, `_covered` then has the launches measured."""
    columns, parents, factors = part.columns, part.parents, _factors(part)
    kernels = [kind == "gpu" for kind in part.kinds]

    def scaled(name: str, power: int = 1) -> list[Any]:
        return [value * f**power for value, f in zip(columns[name], factors, strict=True)]

    counts = zip(kernels, columns["_launches"], columns["_covered"], strict=True)
    columns["_covered"] = [launches if kernel else covered for kernel, launches, covered in counts]
    columns["_squares"], columns["_scatter"] = scaled("_squares"), scaled("_scatter", 2)
    for name in (*_UNKNOWN, "_launches", "_bytes"):
        columns[name] = [*map(round, scaled(name))]

    # Where no estimate is touched by it, the work that was seen gives the rows their order.
    times, in_estimate = list(columns["device_ns"]), [False] * len(factors)
    for row, parent in enumerate(parents):
        in_estimate[row] = bool(factors[row]) or (parent is not None and in_estimate[parent])
        times[row] += 0 if in_estimate[row] else columns["_cut_ns"][row]
    columns["device_ns"] = times

    unknown = {key: _with_descendants(columns[name], parents) for name, key in _UNKNOWN.items()}
    for key, values in (unknown | {"_unknown_calls": columns["_calls"]}).items():
        columns[key] = [0 if f else value for value, f in zip(values, factors, strict=True)]


def count_as_covered(part: Part) -> None:
    """For a file with no windows, which may be merged with some that have them."""
    columns = part.columns
    columns["_covered"] = [
        a or b for a, b in zip(columns["_launches"], columns["_calls"], strict=True)
    ]


def _finish_row(row: dict[str, Any]) -> None:
    """A row may be merged from some that have covered calls and some that have none."""
    known = {name: max(0, row[name] - row[key]) for name, key in _UNKNOWN.items()}
    covered, per_call = row["_covered"], None
    if covered <= 0:
        row |= dict.fromkeys(known)
        if row["kind"] == "gpu" and (covered := row["_cut_launches"]):  # each launch is whole
            per_call = row["_cut_ns"] / covered
    elif row["kind"] == "gpu":
        row |= known
        per_call = known["device_ns"] / max(covered, row["_launches"])
    else:
        calls = max(covered, row["_calls"] - row["_unknown_calls"])
        row |= {name: round(ns * max(1, row["_calls"] / calls)) for name, ns in known.items()}
        per_call = known["device_ns"] / calls
    row["device_per_call_ns"] = None if per_call is None else round(per_call)
    row["covered_calls"] = covered


def finish(summary: Summary, windows: int, measured_ns: int) -> None:
    for row in summary.rows:
        _finish_row(row)
    summary.sampled |= ESTIMATED
    summary.notes.append(
        f"gpu was sampled, for {Figure('ns').text(measured_ns)} in {windows:,}"
        f" window{'s' * (windows != 1)}. The device time per call is that of the calls which a"
        " window covered whole. Totals, and kernels' calls, are estimated from it for all calls."
        " A path with no covered call has none."
    )
