"""The store's series under Prometheus's names, for its official client."""

import itertools
import re
import threading
from collections.abc import Callable, Hashable, Iterator

from prometheus_client import Metric as Family
from prometheus_client.registry import Collector

from pyroctx.reports.metrics.follower import STATES, Follower
from pyroctx.reports.metrics.readings import Labels, Metric

OWN_SERIES = len(STATES) + 2
_UNITS = {"ns": "_seconds", "bytes": "_bytes"}
_ENDINGS = ("", "_total", "_created", "_bucket", "_count", "_sum", "_net")  # a metric may use these
_OWN = {
    "pyroctx_processes": "The job's processes, by their state.",
    "pyroctx_unreadable_files": "Files that this scrape could not read. Their counts stand still.",
    "pyroctx_series_capped": "1 if series were left out, because --max-series was reached.",
}
_LONGEST_LABEL = 500


class _Names:
    """Two things must not come out under one name, or Prometheus would drop one of them."""

    def __init__(self, endings: tuple[str, ...], numbered: str, taken: set[str]) -> None:
        self._endings, self._numbered, self._taken = endings, numbered, taken
        self._given: dict[Hashable, str] = {}

    def of(self, thing: Hashable, wanted: str) -> str:
        if thing not in self._given:
            numbered = (self._numbered.format(wanted, number) for number in itertools.count(2))
            for name in itertools.chain([wanted], numbered):
                if self._taken.isdisjoint(used := [name + each for each in self._endings]):
                    break
            self._taken.update(used)
            self._given[thing] = name
        return self._given[thing]


class Scraper(Collector):
    """Reads the files at each scrape. `say` gets each note once."""

    def __init__(self, follower: Follower, say: Callable[[str], None]) -> None:
        self._follower, self._say = follower, say
        self._said: set[str] = set()
        self._lock = threading.Lock()
        self._metric_names = _Names(_ENDINGS, "{}_{}", set(_OWN))
        self._label_values: dict[str, _Names] = {}

    def collect(self) -> list[Family]:
        with self._lock:
            follower = self._follower
            follower.look()
            if follower.store.is_full:
                follower.notes.append(
                    "there are more series than --max-series allows, and the rest are left out."
                    " Raise it, choose paths with --filter, or use fewer --buckets."
                )
            for note in follower.notes:
                if note not in self._said:
                    self._said.add(note)
                    self._say(note)
            families = (each for metric in follower.store.slots for each in self._families(metric))
            return [*self._own_families(), *(each for each in families if each.samples)]

    def _own_families(self) -> list[Family]:
        follower = self._follower
        processes, unreadable, capped = (Family(*each, "gauge") for each in _OWN.items())
        for state in STATES:
            processes.add_sample(processes.name, {"state": state}, follower.states[state])
        unreadable.add_sample(unreadable.name, {}, follower.unreadable)
        capped.add_sample(capped.name, {}, int(follower.store.is_full))
        return [processes, unreadable, capped]

    def _name(self, metric: Metric) -> str:
        name = re.sub(r"[^a-z0-9]+", "_", f"pyroctx_{metric.tool}_{metric.stem}".lower())
        name = name.rstrip("_").removesuffix("_total") + _UNITS.get(metric.unit or "", "")
        return self._metric_names.of(metric, name)

    def _labels(self, labels: Labels) -> dict[str, str]:
        texts = {}
        for key, value in labels:
            text = value if isinstance(value, str) else "/".join(value)
            if len(text) > _LONGEST_LABEL:
                text = f"{text[: _LONGEST_LABEL // 2]}...{text[3 - _LONGEST_LABEL // 2 :]}"
            if key not in self._label_values:
                self._label_values[key] = _Names(("",), "{} ({})", set())
            texts[key] = self._label_values[key].of(value, text)
        return texts

    def _families(self, metric: Metric) -> Iterator[Family]:
        store, name = self._follower.store, self._name(metric)
        per_unit = 1e9 if metric.unit == "ns" else 1
        series = [(self._labels(labels), slot) for labels, slot in store.slots[metric].items()]
        if metric.rule == "histogram":
            family = Family(name, metric.help, "histogram")
            bounds = [*(repr(each / per_unit) for each in store.bounds(metric)), "+Inf"]
            for labels, slot in series:
                counts = [*itertools.accumulate(store.values[slot + 1 : slot + 1 + len(bounds)])]
                for bound, count in zip(bounds, counts, strict=True):
                    family.add_sample(f"{name}_bucket", {**labels, "le": bound}, count)
                family.add_sample(f"{name}_count", labels, counts[-1])
                family.add_sample(f"{name}_sum", labels, store.values[slot] / per_unit)
            yield family
            return
        counts_up = metric.rule in ("counter", "floor")
        family = Family(name, metric.help, "counter" if counts_up else "gauge")
        net = Family(f"{name}_net", f"{metric.help} This sum has fallen at times.", "gauge")
        for labels, slot in series:
            value = self._follower.levels[slot] if metric.rule == "level" else store.values[slot]
            family.add_sample(name + "_total" * counts_up, labels, value / per_unit)
            if slot in store.falls:
                net.add_sample(net.name, labels, (value - store.falls[slot]) / per_unit)
        yield from (family, net)
