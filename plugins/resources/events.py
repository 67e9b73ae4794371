"""The perf events of PYROCTX_RESOURCES_EVENTS: their names, and which this machine can count."""

import ctypes
import errno
import os
import re
from collections.abc import Sequence

_MOST_EVENTS = 16  # as in counters.h
_HARDWARE, _SOFTWARE, _CACHE, _RAW = 0, 1, 3, 4  # perf_type_id, in linux/perf_event.h

# The names that `perf list` has, in the order of the kernel's numbers. Spaces part synonyms.
_HARDWARE_EVENTS = (
    *("cycles cpu-cycles", "instructions", "cache-references", "cache-misses"),
    *("branches branch-instructions", "branch-misses", "bus-cycles"),
    "stalled-cycles-frontend idle-cycles-frontend",
    "stalled-cycles-backend idle-cycles-backend",
    "ref-cycles",
)
_SOFTWARE_EVENTS = (
    *("cpu-clock", "task-clock", "page-faults faults", "context-switches cs"),
    *("cpu-migrations migrations", "minor-faults", "major-faults"),
    *("alignment-faults", "emulation-faults"),
)
_CACHES = ("L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node")
_ACCESSES = (
    ("loads", "load-misses"),
    ("stores", "store-misses"),
    ("prefetches", "prefetch-misses"),
)

# By name, the type and the config of a perf_event_attr.
EVENTS = {
    name: (kind, config)
    for kind, table in ((_HARDWARE, _HARDWARE_EVENTS), (_SOFTWARE, _SOFTWARE_EVENTS))
    for config, names in enumerate(table)
    for name in names.split()
} | {
    f"{cache}-{ending}": (_CACHE, number | access << 8 | missed << 16)
    for number, cache in enumerate(_CACHES)
    for access, endings in enumerate(_ACCESSES)
    for missed, ending in enumerate(endings)
}
_BY_LOWER_CASE = {name.lower(): name for name in EVENTS}
_CLOCKS = EVENTS["cpu-clock"], EVENTS["task-clock"]  # in ns, and the same in every mode
_IN_KERNEL = EVENTS["context-switches"], EVENTS["cpu-migrations"]  # always 0 in user mode
# By a name's ending: whether to leave out user mode, and whether the kernel.
_MODES = {"": (0, 0), "u": (0, 1), "k": (1, 0)}
_PARANOID = "/proc/sys/kernel/perf_event_paranoid"


def split(text: str) -> tuple[str, ...]:
    """Each name once, spelt as perf does."""
    names: dict[str, None] = {}
    for word in re.findall(r"[^\s,;{}]+", text):
        name, colon, mode = word.lower().partition(":")
        name = _BY_LOWER_CASE.get(name.replace("_", "-"), name)
        names[name + colon + mode if _code(name) else word] = None
    if len(names) > _MOST_EVENTS:
        raise ValueError(f"give at most {_MOST_EVENTS} events, not {len(names)}")
    return () if text.lower() in ("0", "none", "off") else tuple(names)


def _code(name: str) -> tuple[int, int] | None:
    if re.fullmatch(r"r(0x)?[0-9a-f]{1,16}", name):
        return _RAW, int(name[1:], 16)
    return EVENTS.get(name)


def _unknown(name: str) -> str:
    import difflib

    closest = difflib.get_close_matches(name, EVENTS, n=1, cutoff=0.7)
    advice = "Give a processor's own event by its code, such as r01c2."
    if closest:
        advice = f"Did you mean {closest[0]!r}?"
    return f"no perf event is named {name!r}, so the job goes on without it. {advice}"


def _cause(error: int) -> str:
    if error in (errno.EACCES, errno.EPERM):
        return f"{_PARANOID} or the container forbids it"
    if error in (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS):
        return "this machine lacks it"
    return os.strerror(error)


class Choice:
    """Tries each event, and keeps those that can be counted together."""

    def __init__(self, names: Sequence[str], library: str) -> None:
        self._library = ctypes.CDLL(library)
        self._codes: list[str] = []
        self._columns: list[str] = []
        self._lacking: list[str] = []
        self.warnings: dict[str, str] = {}  # by name
        for name in names:
            event, _, mode = name.partition(":")
            if not (code := _code(event)) or mode not in _MODES:
                self.warnings[name] = _unknown(name)
            elif cause := self._add(event, code, mode):
                self._lacking.append(name.replace(":", "."))
                self.warnings[name] = f"the job goes on without {name}: {cause}."

    def _try(self, *codes: str) -> int:
        return int(self._library.pyroctx_resources_try(" ".join(codes).encode()))

    def _add(self, event: str, code: tuple[int, int], mode: str) -> str:
        """Returns why the event cannot be counted, or nothing."""
        text = " ".join(map(str, code + _MODES[mode]))
        error = self._try(text)
        if error == errno.EACCES and not mode and code not in _IN_KERNEL:
            # As most machines are set up, a plain user can count only in user mode.
            text = " ".join(map(str, code + _MODES["u"]))
            error, mode = self._try(text), "" if code in _CLOCKS else "u"
        if error:
            return _cause(error)
        if self._try(*self._codes, text):
            return "the processor cannot count it at the same time as the events before it"
        name = f"{event}.{mode}" if mode else event
        column = f"{name}:sum:inclusive:{'ns' if code in _CLOCKS else 'count'}"
        if column not in self._columns:
            self._codes.append(text)
            self._columns.append(column)
        return ""

    def settings(self) -> dict[str, str]:
        """For resources.c. A column that stays empty tells the reader of each event left out."""
        lacking = (f"_lacks.{name}:sum" for name in self._lacking)
        return {"events": " ".join(self._codes), "columns": " ".join([*self._columns, *lacking])}
