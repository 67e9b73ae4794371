"""What each process of a running job has open, and which of them holds the others up."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from pyroctx.reports import notes
from pyroctx.reports.merge import open_calls, parts
from pyroctx.reports.merge.tool import Tool, Tools, precedence
from pyroctx.reports.read import readers, runs
from pyroctx.reports.read.census import Census, Member
from pyroctx.reports.read.files import ROOT, BadFile, File, open_file, this_host
from pyroctx.reports.read.tree import Tree

_STALLED_NS = 10**9  # and twice as long as any finished call of the path took
_SILENT_NS = 90 * 10**9  # a network file system may hold another host's writes back for a minute
_GONE = ("killed", "silent")
_ROLES = ("open", "open_since", "calls", "longest")  # a tool needs the first two


@dataclass
class Innermost:
    """An open path with nothing open inside it."""

    node: int
    chain: list[tuple[int, int, int]]  # outermost first: node, open calls, their mean age
    progress: int  # the calls that have ended at or beneath it
    stalled: bool = False

    @property
    def age(self) -> int:
        return self.chain[-1][2]


@dataclass
class Sighting:
    process: Member
    calls: int
    innermost: list[Innermost]  # the oldest first
    silent: bool  # whether a process that we cannot see has stopped giving signs of life
    suspect: bool = False

    @property
    def stalled(self) -> list[Innermost]:
        return [each for each in self.innermost if each.stalled]

    @property
    def state(self) -> str:
        return "silent" if self.silent else "stalled" if self.stalled else self.process.state

    @property
    def gone(self) -> bool:
        """Its ages are then lower bounds."""
        return self.state in _GONE


@dataclass
class Look:
    census: Census = field(default_factory=Census)
    sightings: dict[str, Sighting] = field(default_factory=dict)  # by file
    notes: list[str] = field(default_factory=list)
    # Where processes have stalled, the odd place out first. None stands for those that have not.
    places: list[tuple[int | None, list[Sighting]]] = field(default_factory=list)

    @property
    def over(self) -> bool:
        """Ranks that have yet to start are waited for, unless the job has lost one."""
        states = {each.process.state for each in self.sightings.values()}
        waiting = self.census.missing_notes() and "killed" not in states
        return states <= {"finished", "killed"} and not waiting


def _now(file: File) -> int:
    """On the file's monotonic clock. Another host's is reached through the time of day."""
    if file.host == this_host():
        return time.monotonic_ns()
    return time.time_ns() - file._wall_offset_ns


class Watcher:
    def __init__(self, run: Path) -> None:
        self.run = run
        self.tree = Tree()
        self.longest: dict[int, int] = {}  # each path's longest finished call, in any process
        self.communication: set[int] = set()  # the paths in which ranks have waited for others
        self.last = Look()

    def look(self) -> Look:
        """Only a second look can tell what has stalled."""
        tools, looks, skipped = Tools(), dict[Tool, Look](), []
        for path in runs.files_of(self.run):
            try:
                file = open_file(path)
                self._read(file, tools.of(file), looks)
            except BadFile as error:
                skipped.append(notes.skipped(path, error))
        failures = [tool.failure for tool in tools.in_order() if tool.failure]
        # One tool is enough to say what is open.
        best = min((tool for tool in looks if not tool.failure), key=precedence, default=None)
        if not best and skipped + failures:
            raise runs.nothing_readable(self.run, skipped + failures)
        if not best:
            name = readers.tool_for("open_since")
            raise runs.NoRun(
                f"{self.run} has no {name} files, which say what is open."
                f" Add {name} to PYROCTX_TOOLS_LIBS."
            )
        look = looks[best]
        look.notes += skipped + failures
        for path, sighting in look.sightings.items():
            if path in self.last.sightings and sighting.state in ("running", "unknown"):
                self._find_stalls(sighting, self.last.sightings[path])
        self._accuse(look)
        self.last = look
        return look

    def _read(self, file: File, tool: Tool, looks: dict[Tool, Look]) -> None:
        roles = {figure.role for figure in tool.described.values()}
        if not tool.failure and roles.isdisjoint(["open_since", "open_waits"]):
            return
        part, now = parts.of_rows(file, self.tree), _now(file)
        by_role = {figure.role: part.columns[name] for name, figure in tool.read(part).items()}
        waiting = zip(part._nodes, by_role.get("open_waits", ()), strict=False)
        self.communication.update(node for node, count in waiting if (count or 0) > 0)
        if not by_role.keys() >= {*_ROLES[:2]}:
            return
        look = looks.setdefault(tool, Look())
        process = look.census.add(file)
        silent = process.state == "unknown" and 0 < file._alive_ns < now - _SILENT_NS
        columns = [
            [each or 0 for each in by_role.get(role, [0] * len(part._nodes))] for role in _ROLES
        ]
        if silent or process.state == "killed":
            now = open_calls.last_sign(file, zip(*columns[:2], strict=True))
        progress, opened = {ROOT: 0}, {}
        for node, count, since, calls, longest in zip(part._nodes, *columns, strict=True):
            progress[node] = calls
            self.longest[node] = max(self.longest.get(node, 0), longest)
            if count > 0 and node != ROOT:
                opened[node] = node, count, open_calls.open_time(file, now, count, since) // count
        for node in sorted(progress, reverse=True)[:-1]:
            progress[self.tree.parents[node]] += progress[node]

        innermost, around = [], set[int]()
        for node in sorted(opened, reverse=True):
            if node not in around:
                chain = self.tree.chain(node)
                around.update(chain)
                links = [opened[each] for each in chain if each in opened]
                innermost.append(Innermost(node, links, progress[node]))
        innermost.sort(key=lambda each: -each.age)
        look.sightings[file.name] = Sighting(process, progress[ROOT], innermost, silent)
        look.notes += notes.unknown_notes(file._unknown)
        if file._filter:
            look.notes += notes.filter_notes(file.tool, file._filter)
            look.notes.append("a region that the filter leaves out is not shown as open.")

    def _find_stalls(self, sighting: Sighting, earlier: Sighting) -> None:
        before = {each.node: each.progress for each in earlier.innermost}
        for each in sighting.innermost:
            overdue = each.age > max(_STALLED_NS, 2 * self.longest[each.node])
            each.stalled = overdue and before.get(each.node) == each.progress

    def _accuse(self, look: Look) -> None:
        """When one rank hangs, the others soon stall too, all at one collective. So the suspect
        is the odd one out, even if it is busy, dead or done. In a tie it is the one behind.
        Where a tool says which calls are communication, ranks that wait in one come last.
        """
        by_start = sorted(look.sightings.values(), key=lambda each: -each.process.start_ns)
        heads = {each.process.rank: each for each in by_start} if look.census.size > 1 else {}
        if not heads and any(each.innermost for each in by_start[:-1] if not each.gone):
            by_start.pop()  # the first process is waiting for its workers
        places: dict[int | None, list[Sighting]] = {}
        for each in reversed(by_start):
            if each.stalled:
                # The latest to stall: a range that is open for the whole job tells nothing.
                places.setdefault(each.stalled[-1].node, []).append(each)
            elif heads.get(each.process.rank) is each:
                places.setdefault(None, []).append(each)
        if places.keys() <= {None}:
            return

        def behind(node: int | None) -> tuple[int, ...]:
            group = places[node]
            dead = any(each.gone for each in group)
            age = max((each.stalled[-1].age for each in group if each.stalled), default=0)
            first = 0 if dead else 2 if node is None else 1
            calls = min(each.calls for each in group)
            return node in self.communication, len(group), first, calls, -age

        odd, *others = sorted(places, key=behind)
        if others or len(places[odd]) == 1:
            for each in places[odd]:
                each.suspect = True
        look.places = [(node, places[node]) for node in [odd, *others]]
