"""What each process of a running job has open, and which of them holds the others up."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pyroctx.reports import load as read
from pyroctx.reports import notes, units
from pyroctx.reports.merge import merger as merge
from pyroctx.reports.merge.sheet import Sheet
from pyroctx.reports.read import runs
from pyroctx.reports.read.census import Census, Process
from pyroctx.reports.read.files import ROOT, BadFile, RecordFile, open_file
from pyroctx.reports.read.tree import Tree
from pyroctx.reports.render import table
from pyroctx.reports.tools import timer

_STALLED_NS = 10**9  # and twice as long as any finished call of the path took
_FILE_MADE_WITHIN_NS = 60 * 10**9  # of the first begin in it
_LINKS = 4  # of a chain of open regions, in one line
_ORDER = ("stalled", "killed", "running", "unknown")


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
    process: Process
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
class Line:
    text: str
    style: str = ""


@dataclass
class Look:
    census: Census = field(default_factory=Census)
    sightings: dict[str, Sighting] = field(default_factory=dict)  # by file
    notes: list[str] = field(default_factory=list)
    verdict: str = ""

    @property
    def over(self) -> bool:
        """Ranks that have yet to start are waited for, unless the job has lost one."""
        states = {each.process.state for each in self.sightings.values()}
        waiting = self.census.missing_notes() and "killed" not in states
        return states <= {"finished", "killed"} and not waiting


def _now(file: RecordFile) -> int:
    """On the file's monotonic clock. Another host's is reached through the time of day."""
    if file.host == os.uname().nodename:
        return time.monotonic_ns()
    return time.time_ns() - file.wall_offset_ns


def _age(file: RecordFile, now: int, count: int, since: int) -> int:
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
        look = Look()
        for path in runs.files_of(self.run):
            try:
                self._read(open_file(path), look)
            except BadFile as error:
                look.notes.append(merge.skipped(path, error))
        if not look.sightings and look.notes:
            raise read.nothing_readable(self.run, look.notes)
        if not look.sightings:
            raise runs.NoRun(
                f"{self.run} has no timer files, which say what is open."
                " Add timer to PYROCTX_TOOLS_LIBS."
            )
        for path, sighting in look.sightings.items():
            if path in self.last.sightings and sighting.process.state in ("running", "unknown"):
                self._find_stalls(sighting, self.last.sightings[path])
        self._accuse(look)
        self.last = look
        return look

    def _read(self, file: RecordFile, look: Look) -> None:
        if file.format != "timer":
            return
        merge.check_version(file, timer.Reader.version)
        paths, _, columns = file.values()
        now, nodes = _now(file), self.tree.add(file)
        sheet = Sheet.of([nodes[path] for path in paths], columns, file.columns)
        timer.check(file, sheet)

        progress = dict.fromkeys(nodes.values(), 0)
        opened = {}
        for node, at in sheet.places.items():
            progress[node] = sheet.columns["calls"][at]
            self.longest[node] = max(self.longest.get(node, 0), sheet.columns["max_ns"][at])
            if (count := sheet.columns["open"][at]) > 0 and node != ROOT:
                opened[node] = node, count, _age(file, now, count, sheet.columns["_open_since"][at])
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
        look.sightings[file.name] = Sighting(look.census.add(file), progress[ROOT], innermost)
        if chosen := file.run.get("filter"):
            look.notes += notes.filter_notes("timer", chosen)
            look.notes.append("a region that the timer did not hear is not shown as open.")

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
        look.verdict = "; ".join(
            f"{look.census.name([each.process for each in places[node]])} {self._where(node)}"
            for node in [odd, *others[-1:]]
            if node is not None or node == odd
        )
        if places[odd][0].suspect:
            look.verdict = f"Suspect: {look.verdict}."
        else:
            look.verdict = f"All in one place: {look.verdict}."

    def _where(self, node: int | None) -> str:
        if node is None:
            return "did not arrive"
        return f"stalled in {table.joined(self.tree.path(node), self.tree.kinds[node], 50)}"

    def _chain(self, process: Process, innermost: Innermost) -> str:
        links = []
        for node, count, age in innermost.chain[-_LINKS:]:
            name = table.shorten(table.legible(self.tree.names[node], self.tree.kinds[node]), 40)
            timed = node != innermost.node and process.state != "killed"
            facts = [f"{count:,} open"] * (count > 1) + [units.duration(age)] * timed
            links.append(f"{name} ({', '.join(facts)})" if facts else name)
        return " > ".join(["..."] * (len(innermost.chain) > _LINKS) + links)

    def _cells(self, sighting: Sighting) -> Iterator[list[str]]:
        process = sighting.process
        who = [">>" * sighting.suspect, str(process.rank), table.shorten(process.host, 24)]
        who += [str(process.pid), sighting.state]
        for each in sighting.innermost:
            # Nothing says when a process died.
            age = "?" if process.state == "killed" else units.duration(each.age)
            yield [*who, age, self._chain(process, each)]
            who = [""] * len(who)
        if not sighting.innermost:
            yield [*who, "", "(nothing open)"]

    def lines(self) -> list[Line]:
        """What matters most comes first, since a screen may not hold it all."""
        look = self.last
        states = [each.state for each in look.sightings.values()]
        counts = [f"{states.count(s):,} {s}" for s in (*_ORDER, "finished") if s in states]
        lines = [Line(f"pyroctx: {', '.join(counts)}, {self.run}", "bold")]
        if look.verdict:
            lines.append(Line(look.verdict, "bold red"))
        said = [*look.census.missing_notes(), *look.notes]
        if look.census.state_notes("unknown"):
            said.append(
                "a process on another host, or of another user, may have been killed: that"
                " cannot be told from here. Another host's figures may lag."
            )
        lines += (Line(f"pyroctx: {note}") for note in dict.fromkeys(said))

        shown = [each for each in look.sightings.values() if each.suspect or each.state in _ORDER]
        shown.sort(
            key=lambda each: (
                not each.suspect,
                (*_ORDER, "finished").index(each.state),
                each.process.rank,
                each.process.start_ns,
            )
        )
        cells, styles = [["", "rank", "host", "pid", "state", "open for", "where"]], ["bold"]
        for each in shown:
            cells += self._cells(each)
            style = "bold red" if each.suspect else "yellow" if each.state in _ORDER[:2] else ""
            styles += [style] * (len(cells) - len(styles))
        if not shown:
            return [*lines, Line("No process is running.")]
        return [*lines, *map(Line, table.grid(cells, left=(0, 2, 4, 6)), styles)]
