"""What a column means: its unit, how it merges, and the part that it plays in reports."""

from pyroctx.reports.units import SUFFIXES, text

MERGES = ("sum", "tree", "min", "max", "histogram")
ROLES = (
    *("time", "self_time", "device_time", "variance", "longest", "wait_time"),
    *("calls", "open", "open_since", "open_waits", "peak"),
)
UNMERGED = "none"  # as the rule of a column that is worked out from merged ones
ALWAYS_SHOWN = 100  # as a priority


def _check(what: str, given: object, choices: tuple[str, ...]) -> None:
    if given not in choices:
        from pyroctx.support.variables import suggestion

        raise ValueError(
            f"no {what} named {given!r}.{suggestion(str(given), choices)}"
            f" Choose from {', '.join(choices)}."
        )


class Figure:
    """Says how reports treat one column. It is an entry of a reader's or a report's `columns`.

    unit: "count", "ns", "bytes" or "flops", or a rate: "count/s", "bytes/s" or "flops/s".
        By default, the file's, or else the ending of the name.
    merge: for a column that the reader makes. One in the file merges as the file says.
    inclusive: the value covers the children already.
    role: what reports use the column for, such as "time".
    priority: a narrow table drops the lowest first, and never one of 100 or more.
    hide_zeros: the table leaves the column out if it is 0 in every row.
    diff, flame: whether `pyroctx diff` shows it, and whether it gets a flame graph.
    """

    def __init__(
        self,
        unit: str | None = None,
        merge: str = "sum",
        inclusive: bool = False,
        *,
        role: str | None = None,
        priority: int = 50,
        hide_zeros: bool = False,
        diff: bool = True,
        flame: bool = True,
    ) -> None:
        _check("merge rule", merge, MERGES)
        if unit is not None:
            _check("unit", unit, tuple(SUFFIXES))
        if role is not None:
            _check("role", role, ROLES)
        self.unit = unit
        self.merge = merge
        self.inclusive = bool(inclusive) or merge == "tree"
        self.role = role
        self.priority = int(priority)
        self.hide_zeros = hide_zeros
        self.diff = diff
        self.flame = flame

    def text(self, value: float | None) -> str:
        """The value as the table shows it, such as "1.50 ms"."""
        return text(self.unit, value)


def changed(figure: Figure, **attributes: object) -> Figure:
    copy = Figure()
    vars(copy).update(vars(figure), **attributes)
    return copy


def adds_up(figure: Figure) -> bool:
    return figure.merge in ("sum", "tree")
