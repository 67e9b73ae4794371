"""A run as the rules see it: the heavy paths of the whole call tree, whatever the user's view."""

from __future__ import annotations

import heapq
import itertools
import re
from functools import cached_property

from pyroctx.reports.findings.evidence import LEAST_NS, LEAST_SHARE, Evidence
from pyroctx.reports.findings.lines import Line, Lines
from pyroctx.reports.findings.ranks import Ranks
from pyroctx.reports.merge import keys
from pyroctx.reports.merge.sheet import Sheet
from pyroctx.reports.merge.tool import Tool
from pyroctx.reports.model import OUTSIDE, Report, ToolId
from pyroctx.reports.read.files import ROOT
from pyroctx.reports.render import labels

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from typing import Any

MOST = 2 / 3  # a path stands for its parent if it has this share of an amount
_HEAVY = 0.02  # of the run
_MOST_PATHS = 200
_LONGEST_PATH = 80  # characters
# As `--instrument torch` names the wait for a batch, and as people do.
_GET = r"(load|next|get|fetch|read)[ _.-]?"
_INPUT = rf"(?i)({_GET})?data([ _.-]?load(er|ing)?)?|{_GET}(batch|input)"


def seconds(ns: float) -> str:
    """With no more digits than a sentence needs."""
    if ns >= 999.5e6:
        return f"{ns / 1e9:,.1f} s"
    return f"{ns / 1e6:.3g} ms" if ns >= 999.5e3 else f"{ns / 1e3:.3g} us"


def named(path: Sequence[str]) -> str:
    return labels.joined(path, "region", _LONGEST_PATH) if path else "code outside all regions"


class Finding:
    def __init__(
        self,
        path: Sequence[str],
        loss_ns: float,
        text: str,
        rank: int | None = None,
        effects: Iterable[Sequence[str]] = (),
        only_alone: bool = False,
    ) -> None:
        """With `only_alone`, it is given only if the run has no other."""
        self.only_alone = only_alone
        self.path, self.loss_ns, self.text, self.rank = tuple(path), loss_ns, text, rank
        self.effects = [tuple(each) for each in effects]  # other paths in which the cause shows


class Place:
    """A path. `place[key]` is a merged column of a built-in tool, and 0 if no tool has it."""

    def __init__(self, run: Run, node: int, parent: Place | None) -> None:
        self._run, self.node, self.parent = run, node, parent
        self.name, self.kind = run.tree.names[node], run.tree.kinds[node]
        self.path: tuple[str, ...] = (*parent.path, self.name) if parent else ()
        self.children: list[Place] = []  # the heavy ones

    def __getitem__(self, key: str) -> Any:
        return self._run.column(key)[self.node] or 0

    def __str__(self) -> str:
        return named(self.path)


def is_input(place: Place) -> bool:
    return bool(re.fullmatch(_INPUT, place.name))


class Run:
    def __init__(
        self,
        report: Report,
        evidence: Evidence,
        sheets: Mapping[Tool, Sheet],
        job_size: int,
        folded: bool,
    ) -> None:
        """`sheets` are those of the tree. With `folded`, a name with `*` stands for several."""
        self.report, self.evidence, self.tree, self.folded = report, evidence, evidence.tree, folded
        self.wall, self.wall_ns, self.rank_count = report._wall, report.wall_ns or 0, report._ranks
        self.sheets, self.job_size = sheets, job_size
        # A sampled column covers an unknown part of the time.
        self._sheets = {
            tool: sheets[tool]
            for tool in keys.standard(list(sheets))
            if not tool.failure and not tool.sampled
        }
        self._columns: dict[str, dict[int, Any]] = {}
        began = evidence.began_ns.values()
        self.start_up_ns = self.wall.before_tools_ns + sum(began) // max(1, len(began))
        # Shares are of the time after start-up, which would hide all else in a short trial.
        marked_ns = self.wall_ns - (self.wall.unmarked_ns or self.wall_ns)
        self.span_ns = max(1, marked_ns, self.wall_ns - self.start_up_ns)
        self.ranks = Ranks(evidence, self.tool_id("total_ns"), self.tool_id("wait_ns"))
        self.open_calls = evidence.open_calls.get(self.tool_id("open_ns") or ("", ""), [])
        self.lines = Lines(self.data("hotspots") or (), report._processes > self.rank_count)
        self.root = Place(self, ROOT, None)
        self.at = {ROOT: self.root}
        for node in sorted(
            {each for heavy in self._heavy() for each in self.tree.chain(heavy)[1:]}
        ):
            parent = self.at[self.tree.parents[node]]
            self.at[node] = Place(self, node, parent)
            parent.children.append(self.at[node])
        self.places = list(self.at.values())[1:]  # parents first

    def tool(self, key: str) -> Tool | None:
        return next((tool for tool, sheet in self._sheets.items() if key in sheet.rules), None)

    def tool_id(self, key: str) -> ToolId | None:
        return tool.id if (tool := self.tool(key)) else None

    def has(self, tool: str) -> bool:
        return any(each.format == tool for each in self.sheets)

    def data(self, tool: str) -> Any:
        """What JSON has under the tool's name, or None."""
        section = self.report._sections.get(tool)
        return section.data if section and self.has(tool) else None

    def _heavy(self) -> list[int]:
        least_ns = _HEAVY * self.span_ns * self.rank_count
        weights = self.ranks.peaks(LEAST_SHARE * self.span_ns) if self.rank_count > 1 else {}
        for key in ("total_ns", "device_idle_ns", "device_ns"):
            if tool := self.tool(key):
                for node, ns in self._at_least(self._sheets[tool], key, least_ns):
                    weights[node] = max(weights.get(node, 0), ns / self.rank_count)
        weights.pop(ROOT, None)
        heaviest = heapq.nlargest(_MOST_PATHS, sorted(weights), key=weights.__getitem__)
        return heaviest + [call.node for call in self.open_calls if call.age_ns >= LEAST_NS]

    def _at_least(self, sheet: Sheet, key: str, least: float) -> Iterator[tuple[int, float]]:
        nodes, values = self.evidence.nodes([*sheet.places]), sheet.columns[key]
        if self.evidence.grouped:
            merged = Sheet()
            merged.add(nodes, {key: values}, {key: "sum"})
            nodes, values = [*merged.places], merged.columns[key]
        return itertools.compress(zip(nodes, values, strict=True), map(least.__le__, values))

    def column(self, key: str) -> dict[int, Any]:
        """For the heavy paths."""
        if key not in self._columns:
            self._columns[key] = dict(zip(self.at, self._values(key, [*self.at]), strict=True))
        return self._columns[key]

    def _values(self, key: str, nodes: Sequence[int]) -> list[Any]:
        tool = self.tool(key)
        return self.select(self._sheets[tool], key, nodes) if tool else [0] * len(nodes)

    def figure(self, path: Sequence[str], key: str) -> float:
        """Of any path, heavy or not."""
        nodes = [ROOT]
        for name in path:
            below = (each for node in nodes for each in self._children.get(node, ()))
            nodes = [each for each in below if self.tree.names[each] == name]
        return sum(self._values(key, nodes))

    def beneath(self, place: Place, key: str) -> float:
        """The sum over all its children, heavy or not."""
        return sum(self._values(key, self._children.get(place.node, [])))

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for node in range(1, len(self.tree.parents)):
            found.setdefault(self.tree.parents[node], []).append(node)
        return found

    def select(self, sheet: Sheet, key: str, nodes: Sequence[int]) -> list[Any]:
        """Under `--per`, this merges the groups again."""
        if not self.evidence.grouped:
            return sheet.select(key, nodes)
        theirs = [each for node in nodes for each in self._members.get(node, ())]
        merged = Sheet()
        values = {key: sheet.select(key, theirs)}
        merged.add(self.evidence.nodes(theirs), values, {key: sheet.rules[key]})
        return merged.select(key, nodes)

    @cached_property
    def _members(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for theirs, node in enumerate(self.evidence.nodes(range(self.evidence.merged_size))):
            found.setdefault(node, []).append(theirs)
        return found

    def find(self, path: Sequence[str]) -> Place | None:
        return next((each for each in self.at.values() if each.path == tuple(path)), None)

    def matters(self, loss_ns: float, share: float = LEAST_SHARE) -> bool:
        return loss_ns >= max(LEAST_NS, share * self.span_ns)

    def lost(self, place: Place, ns: float) -> float:
        """A part of the place's total as wall time. Ranks, threads and tasks run side by side."""
        return float(ns / max(self.rank_count, place["total_ns"] / self.span_ns))

    def amount(self, ns: float) -> str:
        """A sum over all ranks, in words."""
        return seconds(ns / self.rank_count) + " on the mean rank" * (self.rank_count > 1)

    def heavy_lines(self, share: float, waiting: bool) -> Iterator[tuple[Line, float]]:
        """With the wall time of each. Communication and imports are left out."""
        side_by_side = max(self.rank_count, self.lines.total_ns / max(1, self.wall_ns))
        for line in self.lines:
            if not self.matters(ns := line.time_ns / side_by_side, share):
                return
            place = self.find(line.path)
            is_call = place and place.path and place["wait_ns"] > place["total_ns"] / 2
            is_start_up = not line.path and ns < share * self.wall_ns
            if line.waiting == waiting and line.can_be_mended and not (is_call or is_start_up):
                yield line, ns

    def narrowest(self, place: Place, amount: Callable[[Place], float]) -> Place:
        """The innermost path at or beneath `place` that has most of its amount."""
        least = MOST * amount(place)
        while (child := max(place.children, key=amount, default=None)) and amount(child) >= least:
            place = child
        return place

    def losses(
        self, loss_ns: Callable[[Place], float], share: float = LEAST_SHARE, split: bool = False
    ) -> list[tuple[Place, float]]:
        """Each loss that matters, once: at a path, or else at one beneath it that has most of it.

        With `split`, several may make it up, each with a cause of its own.
        """
        found: dict[Place, list[tuple[Place, float]]] = {}
        for place in reversed(self.places):
            found[place] = [each for child in place.children for each in found[child]]
            own = 0 if place.name == OUTSIDE else loss_ns(place)
            inside = [0, *(ns for _, ns in found[place])]
            if self.matters(own, share) and (sum(inside) if split else max(inside)) < MOST * own:
                found[place] = [(place, own)]
        return [each for child in self.root.children for each in found[child]]
