"""What a running job has open, as lines of text."""

from collections.abc import Iterator
from dataclasses import dataclass

from pyroctx.reports import units
from pyroctx.reports.merge.live import Innermost, Look, Sighting, Watcher
from pyroctx.reports.read.tree import Tree
from pyroctx.reports.render import labels, table

_LINKS = 4  # of a chain of open regions, in one line
_CHAIN_WIDTH = 64
_ORDER = ("stalled", "killed", "silent", "running", "unknown")


@dataclass
class Line:
    text: str
    style: str = ""


def _where(tree: Tree, node: int | None) -> str:
    if node is None:
        return "did not arrive"
    return f"stalled in {labels.joined(tree.path(node), tree.kinds[node], 50)}"


def _verdict(tree: Tree, look: Look) -> str:
    odd, *others = look.places
    named = [odd, *(place for place in others[-1:] if place[0] is not None)]
    text = "; ".join(
        f"{look.census.name([each.process for each in group])} {_where(tree, node)}"
        for node, group in named
    )
    return f"Suspect: {text}." if odd[1][0].suspect else f"All in one place: {text}."


def _age(sighting: Sighting, age: int) -> str:
    return ">=" * sighting.gone + units.duration(age)


def _chain(tree: Tree, sighting: Sighting, innermost: Innermost) -> str:
    """A screen cuts a line at its end, so outer regions give way to the innermost call."""
    links = []
    for node, count, age in innermost.chain[-_LINKS:]:
        name = labels.fit(labels.legible(tree.names[node], tree.kinds[node]), 40)
        facts = [f"{count:,} open"] * (count > 1) + [_age(sighting, age)] * (node != innermost.node)
        links.append(f"{name} ({', '.join(facts)})" if facts else name)
    while len(links) > 1 and len(" > ".join(links)) > _CHAIN_WIDTH:
        del links[0]
    return " > ".join(["..."] * (len(innermost.chain) > len(links)) + links)


def _cells(tree: Tree, sighting: Sighting) -> Iterator[list[str]]:
    process = sighting.process
    who = [">>" * sighting.suspect, str(process.rank), labels.shorten(process.host, 24)]
    who += [str(process.pid), sighting.state]
    for each in sighting.innermost:
        yield [*who, _age(sighting, each.age), _chain(tree, sighting, each)]
        who = [""] * len(who)
    if not sighting.innermost:
        yield [*who, "", "(nothing open)"]


def lines(watcher: Watcher) -> list[Line]:
    """What matters most comes first, since a screen may not hold it all."""
    look = watcher.last
    states = [each.state for each in look.sightings.values()]
    counts = [f"{states.count(s):,} {s}" for s in (*_ORDER, "finished") if s in states]
    lines = [Line(f"pyroctx: {', '.join(counts)}, {watcher.run}", "bold")]
    if look.places:
        lines.append(Line(_verdict(watcher.tree, look), "bold red"))
    said = [*look.census.missing_notes(), *look.census.size_notes(), *look.notes]
    if "silent" in states:
        said.append("a silent process has given no sign of life for 90 s: it is dead or stopped.")
    if any(each.process.state == "unknown" and not each.silent for each in look.sightings.values()):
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
        cells += _cells(watcher.tree, each)
        style = "bold red" if each.suspect else "yellow" if each.state in _ORDER[:3] else ""
        styles += [style] * (len(cells) - len(styles))
    if not shown:
        return [*lines, Line("No process is running.")]
    return [*lines, *map(Line, table.grid(cells, left=(0, 2, 4, 6)), styles)]
