"""Which of a run's rows its page holds, and sentences on what the user's options left out."""

import copy

from pyroctx.reports import load, notes, shapes, views
from pyroctx.reports.model import Report, Row, group_of, key_of
from pyroctx.reports.views import View


def _options(view: View) -> str:
    given = [
        view.filter and f"--filter {view.filter.pattern!r}",
        view.kinds and f"--kind {','.join(sorted(view.kinds))}",
        view.top and f"--top {view.top}",
    ]
    return " and ".join(each for each in given if isinstance(each, str))


def _with_open(whole: Report, rows: list[Row]) -> list[Row]:
    """Puts back the open calls that were left out, and their ancestors: a job was in those."""
    key = key_of(whole, "open") or ""
    parents = shapes.parents_of(whole)
    is_open = shapes.subtree_maxima(parents, [False, *(bool(row.get(key)) for row in whole)])
    places = {row["_node"]: at for at, row in enumerate(rows)}
    kept = [n for n, row in enumerate(whole, 1) if is_open[n] or row["_node"] in places]
    if len(kept) == len(rows):
        return rows
    groups: dict[tuple[object, ...], int] = {}

    def order(node: int) -> tuple[int, int]:
        row = whole[node - 1]
        return groups[(*group_of(row).values(),)], places.get(row["_node"], len(rows))

    for row in whole:
        groups.setdefault((*group_of(row).values(),), len(groups))
    return [whole[node - 1] for node in shapes.depth_first(parents, kept, order)]


class Scope:
    """A page always has the tree. For --flat or --bottom-up, it has that list as well."""

    def __init__(self, folder: load.Folder, view: View) -> None:
        self.view = view
        self.left_out: list[str] = []
        uncut = View(per=view.per, ranks=view.ranks, fold=view.fold)
        self.merger = load.merger_of(folder, uncut, progress=True)
        self.whole = self.tree = self.merger.finish()
        self.listing: Report | None = None
        self._say_ranks()
        if view.levels:
            self._list()
        else:
            self._cut()

    def _say_ranks(self) -> None:
        ranks = self.merger.census.ranks
        if others := notes.spans(rank for rank in ranks if not self.view.has_rank(rank)):
            shown = notes.rank_list(notes.spans(filter(self.view.has_rank, ranks)))
            self.left_out.append(
                f"--ranks left out {notes.rank_list(others)}: the figures are those of {shown}."
            )

    def _arranged(self, whole: Report) -> Report:
        report = copy.copy(whole)
        report[:] = views.arrange(report, self.view)[0]
        if whole and not report:
            report._if_empty = self.view.no_match()
        return report

    def _cut(self) -> None:
        tree = self.tree = self._arranged(self.whole)
        asked = len(tree)
        tree[:] = _with_open(self.whole, tree)
        if cut := len(self.whole) - len(tree):
            self.left_out.append(
                f"{_options(self.view)} left out {cut:,} of {notes.count(len(self.whole), 'path')}."
                " The flat and bottom-up views add up only the paths that are here."
            )
        if len(tree) > asked:
            self.left_out.append(f"open calls are shown in spite of {_options(self.view)}.")

    def _list(self) -> None:
        view = self.view
        uncut = View(
            view.flat, per=view.per, ranks=view.ranks, bottom_up=view.bottom_up, fold=view.fold
        )
        whole = load.merger_of(self.whole.folder, uncut, progress=True).finish()
        self.listing = self._arranged(whole)
        if cut := len(whole) - len(self.listing):
            self.left_out.append(
                f"{_options(view)} left out {cut:,} of the {notes.count(len(whole), 'row')} of the"
                f" {'flat' if view.flat else 'bottom-up'} view. The graph and the other views"
                " have every path."
            )
