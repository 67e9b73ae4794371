"""How busy each device was: the lines below the table, and their JSON."""

from __future__ import annotations

from pyroctx.reports import Figure, File, Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

_MOST_LINES = 4
_time = Figure("ns").text


def _share(device: dict[str, Any]) -> float:
    return float(device["busy_ns"] / device["span_ns"])


def _sentence(device: dict[str, Any], sampled: bool) -> str:
    span, outside = _time(device["span_ns"]), device["idle_outside_ns"]
    which = "sampled" if sampled else "from first to last work"
    text = f"busy {_share(device):.1%} of the {span} {which}, idle {_time(device['idle_ns'])}"
    return text + f" ({_time(outside)} outside all regions)" * bool(outside)


class Devices:
    """A process sees only its own work, so a device that several share counts once for each."""

    def __init__(self) -> None:
        self.found: list[dict[str, Any]] = []
        self._late = 0

    def add(self, file: File, records: Iterable[Sequence[int]]) -> None:
        for number, busy, idle, outside, unplaced, late in records:
            self._late += late
            if busy + idle:
                self.found.append(
                    {
                        "host": file.host,
                        "rank": file.rank,
                        "pid": file.pid,
                        "device": number,
                        "name": file.metadata.get(f"gpu.{number}"),
                        "span_ns": busy + idle,
                        "busy_ns": busy,
                        "idle_ns": idle,
                        "idle_outside_ns": outside,
                        "idle_unplaced_ns": unplaced,
                    }
                )

    def _name(self, device: dict[str, Any]) -> str:
        """With as much of its place as tells it from the others."""
        name = f"GPU {device['device']}"
        if any(each["rank"] != device["rank"] for each in self.found):
            name += f" of rank {device['rank']}"
        if any(e["rank"] == device["rank"] and e["pid"] != device["pid"] for e in self.found):
            name += f" in process {device['pid']}"
        return name

    def _lines(self, sampled: bool) -> list[str]:
        found = self.found
        if len(found) <= _MOST_LINES:
            return [f"{self._name(each)}: {_sentence(each, sampled)}" for each in found]
        sums = {key: sum(each[key] for each in found) for key in found[0] if key.endswith("_ns")}
        least, most = min(found, key=_share), max(found, key=_share)
        return [
            f"{len(found):,} GPUs together: {_sentence(sums, sampled)}",
            f"  least busy, {self._name(least)}: {_sentence(least, sampled)}",
            f"  most busy, {self._name(most)}: {_sentence(most, sampled)}",
        ]

    def finish(self, summary: Summary, sampled: bool) -> None:
        if not self.found:
            return
        self.found.sort(key=lambda each: (each["rank"], each["host"], each["pid"], each["device"]))
        summary.lines += self._lines(sampled)
        summary.data = {"sampled": sampled, "devices": self.found}
        if unplaced := sum(each["idle_unplaced_ns"] for each in self.found):
            summary.notes.append(
                f"{_time(unplaced)} of idle time is in no row: a thread entered regions faster than"
                " gpu could follow. Leave out the shortest with PYROCTX_GPU_EXCLUDE."
            )
        if self._late:
            summary.notes.append(
                f"idle times may be too high: {self._late:,} of the records of device work came"
                " after their time had been counted as idle."
            )
