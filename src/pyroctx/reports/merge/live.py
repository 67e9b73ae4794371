"""What each process of a running job has open, and which of them holds the others up."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from pyroctx.reports import notes
from pyroctx.reports.merge import parts
from pyroctx.reports.merge.tool import Tool, Tools, precedence
from pyroctx.reports.read import readers, runs
from pyroctx.reports.read.census import Census, Member
from pyroctx.reports.read.files import ROOT, BadFile, File, open_file
from pyroctx.reports.read.tree import Tree

_STALLED_NS = 10**9  # and twice as long as any finished call of the path took
_FILE_MADE_WITHIN_NS = 60 * 10**9  # of the first begin in it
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
    suspect: bool = False

    @property
    def stalled(self) -> list[Innermost]:
        return [each for each in self.innermost if each.stalled]

    @property
    def state(self) -> str:
        return "stalled" if self.stalled else self.process.state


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
    if file.host == os.uname().nodename:
        return time.monotonic_ns()
    return time.time_ns() - file._wall_offset_ns


def _age(file: File, now: int, count: int, since: int) -> int:
    """The writer takes no lock. If we caught it between two stores, the call is brand new."""
    age = (count * now - since) % 2**64 // count
    return age if age <= now - file.start_ns + _FILE_MADE_WITHIN_NS else 0


class Watcher:
    def __init__(self, run: Path) -> None:
        self.run = run
        self.tree = Tree()
        self.longest: dict[int, int] = {}  # each path's longest finished call, in any process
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
            if path in self.last.sightings and sighting.process.state in ("running", "unknown"):
                self._find_stalls(sighting, self.last.sightings[path])
        self._accuse(look)
        self.last = look
        return look

    def _read(self, file: File, tool: Tool, looks: dict[Tool, Look]) -> None:
        if not tool.failure and not any(f.role == "open_since" for f in tool.described.values()):
            return
        part, now = parts.of_rows(file, self.tree), _now(file)
        by_role = {figure.role: part.columns[name] for name, figure in tool.read(part).items()}
        if not by_role.keys() >= {*_ROLES[:2]}:
            return
        columns = (by_role.get(role, [0] * len(part._nodes)) for role in _ROLES)
        progress, opened = {ROOT: 0}, {}
        for node, count, since, calls, longest in zip(part._nodes, *columns, strict=True):
            progress[node] = calls or 0
            self.longest[node] = max(self.longest.get(node, 0), longest or 0)
            if (count or 0) > 0 and node != ROOT:
                opened[node] = node, count, _age(file, now, count, since or 0)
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
        look = looks.setdefault(tool, Look())
        look.sightings[file.name] = Sighting(look.census.add(file), progress[ROOT], innermost)
        look.notes += notes.unknown_notes(file._unknown)
        if file._filter:
            look.notes += notes.filter_notes(file.tool, file._filter)
            look.notes.append(f"a region that the {file.tool} did not hear is not shown as open.")

    def _find_stalls(self, sighting: Sighting, earlier: Sighting) -> None:
        before = {each.node: each.progress for each in earlier.innermost}
        for each in sighting.innermost:
            overdue = each.age > max(_STALLED_NS, 2 * self.longest[each.node])
            each.stalled = overdue and before.get(each.node) == each.progress

    def _accuse(self, look: Look) -> None:
        """When one rank hangs, the others soon stall too, all at one collective. So the suspect
        is the odd one out, even if it is busy, dead or done. In a tie it is the one behind.
        """
        by_start = sorted(look.sightings.values(), key=lambda each: -each.process.start_ns)
        heads = {each.process.rank: each for each in by_start} if look.census.size > 1 else {}
        if not heads and any(each.innermost for each in by_start[:-1] if each.state != "killed"):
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

        def behind(node: int | None) -> tuple[int, int, int, int]:
            group = places[node]
            dead = any(each.state == "killed" for each in group)
            age = max((each.stalled[-1].age for each in group if each.stalled), default=0)
            first = 0 if dead else 2 if node is None else 1
            return len(group), first, min(each.calls for each in group), -age

        odd, *others = sorted(places, key=behind)
        if others or len(places[odd]) == 1:
            for each in places[odd]:
                each.suspect = True
        look.places = [(node, places[node]) for node in [odd, *others]]
