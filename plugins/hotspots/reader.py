"""The hotspots tool's files: lines beneath the rows, a list for JSON, and stacks for speedscope."""

from __future__ import annotations

from collections import Counter

from pyroctx.plugins.hotspots import reader_lines, reader_spots
from pyroctx.plugins.hotspots.reader_file import Samples
from pyroctx.plugins.hotspots.reader_names import UNKNOWN
from pyroctx.reports import Figure, Part, Process, Reader, Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from typing import Any

    from pyroctx.plugins.hotspots.reader_file import Path
    from pyroctx.plugins.hotspots.reader_spots import Frame, Spot

    Group = tuple[tuple[str, Any], ...]  # the keys of rows under `--per`

_GROUP_KEYS = ("rank", "host", "pid")  # stacks are not kept by thread
_KEYS = ("function", "file", "line", "native", "library", "waiting", "other_thread")
_PROFILES = "hotspots: main thread, and threads in regions", "hotspots: other threads"
_FEWEST_SAMPLES = 5  # with fewer, shares would be chance


def _group(keys: Mapping[str, Any]) -> Group:
    return tuple((key, keys[key]) for key in _GROUP_KEYS if key in keys)


def _values(spot: Spot) -> tuple[object, ...]:
    """For _KEYS. Where no Python is running, the function is the native one."""
    native, library = spot.native or (None, "")
    function, file, line = spot.python or (native or UNKNOWN, library, 0)
    how = spot.waiting, spot.other_thread
    return function, file, line or None, native, library or None, *how


class HotspotsReader(Reader):
    version = 1
    order = 40
    columns = {
        "running_ns": Figure("ns", priority=55, diff=False, flame=False),
        "waiting_ns": Figure("ns", priority=80, diff=False, flame=False, hide_zeros=True),
    }

    def __init__(self) -> None:
        self._times: dict[tuple[Group, Path], Counter[Spot]] = {}
        self._samples: dict[tuple[Group, Path], Counter[Spot]] = {}
        self._totals: Counter[str] = Counter()
        self._by_thread = False

    def add(self, part: Part) -> None:
        samples, group = Samples(part.file), _group(part.group)
        self._by_thread = "thread" in part.group
        for path, spot, count in reader_spots.spots(samples):
            if (key := (group, path)) not in self._times:
                self._times[key], self._samples[key] = Counter(), Counter()
            self._times[key][spot] += count * samples.period_ns
            self._samples[key][spot] += count
        self._totals.update(
            samples=sum(samples.counts) + samples.lost,
            sampled_ns=samples.periods * samples.period_ns,
            **{key: getattr(samples, key) for key in ("ticks", "torn", "shortened", "lost")},
        )

    def finish(self, summary: Summary) -> None:
        self._write_beneath(summary)
        summary.data = sorted(self._entries(), key=lambda entry: -entry["time_ns"])
        totals = self._totals
        summary.empty_text = "No region was sampled."
        if not totals["ticks"]:
            summary.notes.append("hotspots took no sample: the run was too short, or was paused.")
            return
        torn = f", {totals['torn']:,} of them torn" * bool(totals["torn"])
        summary.lines.append(
            f"hotspots: {totals['samples']:,} samples{torn}, one each"
            f" {reader_lines.duration(totals['sampled_ns'] / totals['ticks'])}. They estimate"
            " running, waiting, and the shares (|) of self time."
        )
        if totals["shortened"] or totals["lost"]:
            summary.notes.append(
                f"hotspots ran out of room for stacks: {totals['shortened']:,} samples lack their"
                f" callers, and {totals['lost']:,} are lost."
            )

    def _entries(self) -> Iterator[dict[str, Any]]:
        for (group, path), times in self._times.items():
            merged: dict[tuple[object, ...], dict[str, Any]] = {}
            for spot, ns in times.items():
                values = _values(spot)
                if values not in merged:
                    where = dict(zip(_KEYS, values, strict=True))
                    merged[values] = dict(group, path=[*path[0]], **where, samples=0, time_ns=0)
                merged[values]["samples"] += self._samples[group, path][spot]
                merged[values]["time_ns"] += ns
            yield from merged.values()

    def _write_beneath(self, summary: Summary) -> None:
        """Beneath the rows with most self time, and the time outside all regions if it matters."""
        rows = {(_group(row), (row["path"], row["kind"])): row for row in summary.rows}
        times: dict[tuple[Group, Path] | None, Counter[Spot]] = {}
        for (group, (names, kind)), spots in self._times.items():
            key = (group, (names[-1:] if summary.flat else names, kind)) if names else None
            if not key or (key in rows and not self._by_thread):
                times.setdefault(key, Counter()).update(spots)
        weights = Counter({key: max(reader_lines.busy_ns(each)) for key, each in times.items()})
        period_ns = self._totals["sampled_ns"] / max(1, self._totals["ticks"])
        groups = max(1, len({key[0] for key in times if key}))
        share, most = (0.01, 4) if summary.brief else (0.005, 30 * groups)
        least_ns = max(share * weights.total() / groups, _FEWEST_SAMPLES * period_ns)
        for key, ns in weights.most_common(most):
            if ns >= least_ns:
                for line in reader_lines.lines(times[key], summary.brief):
                    summary.annotate(key and rows[key], line)

    def stacks(self, process: Process) -> Iterator[tuple[str, Sequence[Frame], int]]:
        samples = Samples(process.file)
        for other_thread, frames, count in reader_spots.stacks(samples):
            yield _PROFILES[other_thread], frames, count * samples.period_ns
