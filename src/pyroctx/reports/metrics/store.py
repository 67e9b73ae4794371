"""The series that are served, merged over files.

A counter gains what each file has gained since it was last read, and never gives anything back. So
it cannot fall, whatever becomes of the file. A series that has found room keeps it.
"""

from array import array
from collections.abc import Iterable

from pyroctx.reports.metrics import buckets
from pyroctx.reports.metrics.readings import Labels, Metric, Reading

# Histograms are large. They leave the rest for the counters of paths that come later.
_SHARE_OF_HISTOGRAMS = 0.75


class Share:
    """What one file has put into the store, by slot. It is packed, since files can be many."""

    def __init__(self) -> None:
        self.slots, self.highest = array("I"), array("d")
        self.falls: dict[int, float] = {}  # how far it now is below the highest
        self.levels: dict[int, float] = {}


class Store:
    def __init__(self, most_series: int, per_doubling: int) -> None:
        self._room, self._histogram_room = most_series, most_series * _SHARE_OF_HISTOGRAMS
        self._per_doubling = per_doubling
        # Each series' slot in `values`. A histogram has one for its sum, then one for each bucket.
        self.slots: dict[Metric, dict[Labels, int]] = {}
        self.values: list[float] = []
        self.falls: dict[int, float] = {}  # of the sums that the job has ever lowered
        self.is_full = False

    def bounds(self, metric: Metric) -> list[int]:
        return buckets.bounds(metric.unit, self._per_doubling)

    def _take_room(self, series: int) -> bool:
        fits = series <= self._room and (series == 1 or series <= self._histogram_room)
        self._room -= series * fits
        self._histogram_room -= series * (fits and series > 1)
        self.is_full |= not fits
        return fits

    def _slot(self, reading: Reading) -> int | None:
        metric = reading.metric
        if (slot := self.slots.get(metric, {}).get(reading.labels)) is not None:
            return slot
        size = len(self.bounds(metric)) + 2 if reading.histogram else 1
        if not self._take_room(size + bool(reading.histogram)):  # its count is a series too
            return None
        slot = self.slots.setdefault(metric, {})[reading.labels] = len(self.values)
        self.values += [(reading.value or 0) if metric.rule in ("min", "max") else 0] * size
        return slot

    def _note_fall(self, share: Share, slot: int, fall: float) -> None:
        if slot in self.falls or (fall and self._take_room(1)):
            self.falls[slot] = self.falls.get(slot, 0) + fall - share.falls.get(slot, 0)
            share.falls[slot] = fall

    def update(self, share: Share, readings: Iterable[Reading]) -> None:
        """Takes in a file as it is now."""
        highest, values = dict(zip(share.slots, share.highest, strict=True)), self.values

        def rise(slot: int, value: float) -> None:
            if (gain := value - highest.get(slot, 0)) > 0:
                values[slot] += gain
                highest[slot] = value

        share.levels = {}
        for reading in readings:
            if (slot := self._slot(reading)) is None:
                continue
            rule, value = reading.metric.rule, float(reading.value or 0)
            if histogram := reading.histogram:
                rise(slot, buckets.estimated_sum(histogram) if reading.value is None else value)
                for index, count in buckets.regroup(histogram, self.bounds(reading.metric)).items():
                    rise(slot + 1 + index, count)
            elif rule == "level":
                share.levels[slot] = value
            elif rule in ("min", "max"):
                values[slot] = (min if rule == "min" else max)(values[slot], value)
            else:
                rise(slot, value)
                if rule == "counter":
                    self._note_fall(share, slot, highest.get(slot, 0) - value)
        share.slots, share.highest = array("I", highest), array("d", highest.values())
