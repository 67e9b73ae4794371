"""The built-in rules. Each yields nothing unless the figures leave no doubt."""

from __future__ import annotations

from pyroctx.reports.findings.leak import leak
from pyroctx.reports.findings.run import MOST, Finding, Place, Run, is_input, named, seconds
from pyroctx.reports.findings.straggler import straggler
from pyroctx.reports.findings.stuck import stuck
from pyroctx.reports.read import histograms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_REPEATED = 5  # calls on each rank
_SLOW_TIMES = 5  # a slow call takes this many medians
_SLOW_NS = 25_000_000  # and this much more than one, which is beyond a scheduler's time slices
_BUSY = 0.8  # of a device's time. The host is then not what the job waits for
# The time before the first real work is taken for imports. Frameworks and MPI need more.
_IMPORTS_NS, _FRAMEWORK_NS = 10**9, 60 * 10**9
_COMPILE = "compile"  # as the instrumenters of PyTorch and JAX name it
_TRAINING = {"backward", "optimizer.step", _COMPILE}


def _is_repeated(run: Run, place: Place, calls: int = _REPEATED) -> bool:
    """Whether the row has many calls of one and the same region."""
    # A decorator's wrapper has one name for all the functions that it wraps.
    is_mixed = place.name == "(overflow)" or "<locals>" in place.name or _COMPILE in place.path
    is_mixed |= run.folded and "*" in "".join(place.path)
    return bool(place["calls"] >= calls * run.rank_count) and not is_mixed


def _not_its_own(place: Place) -> float:
    """The time in which it waited for other ranks or for a core."""
    return float(place["wait_ns"] + place["runnable_ns"])


def _median(place: Place) -> float:
    return histograms.percentiles(place["_durations"] or None, [50], place["min_ns"])[0] or 0


def _slow_calls(place: Place, least_ns: float) -> tuple[int, float]:
    """How many calls took that long, and their time, to the histogram's 2%."""
    buckets = (place["_durations"] or {}).items()
    slow = [(n, ns) for bucket, n in buckets if (ns := histograms.middle(bucket)) >= least_ns]
    return sum(n for n, _ in slow), sum(n * ns for n, ns in slow)


def _slow_from(place: Place) -> float:
    """What a slow call takes at least. Most rows can tell that they have none without a median."""
    usual = place["min_ns"]
    if place["max_ns"] >= max(_SLOW_TIMES * usual, usual + _SLOW_NS) and place["_durations"]:
        usual = _median(place)
    return float(max(_SLOW_TIMES * usual, usual + _SLOW_NS))


def _rare_part(run: Run, place: Place, ns: float) -> str:
    """Says where the slow calls' time goes, if that is somewhere that most calls do not."""
    for child in place.children:
        if child["calls"] <= place["calls"] / 2 and child["total_ns"] >= MOST * ns:
            return f", mostly in {child}"
    inside = (each for each in run.places if each.path[: len(place.path)] == place.path)
    compiling = sum(each["total_ns"] for each in inside if each.name == _COMPILE)
    return ", mostly compiling" * (compiling >= MOST * ns)


def _devices(run: Run) -> tuple[int, int]:
    """The time for which all devices were busy, and that for which they were watched."""
    devices = (run.data("gpu") or {}).get("devices", ())
    return sum(each["busy_ns"] for each in devices), sum(each["span_ns"] for each in devices)


def _is_hidden_by_gpu(run: Run, place: Place | None) -> bool:
    """Whether a device worked while the host was there, so that the host's time is no loss."""
    busy_ns, span_ns = _devices(run)
    if not span_ns or not place or not place.path:
        return False
    if run.data("gpu")["sampled"]:
        return busy_ns >= _BUSY * span_ns
    # Before a device's first work and after its last, it has no idle time.
    has_room = busy_ns >= place["total_ns"] / 2 and (place["device_ns"] or _is_repeated(run, place))
    return bool(has_room and place["device_idle_ns"] < (1 - _BUSY) * place["total_ns"])


def warm_up(run: Run) -> Iterator[Finding]:
    def loss(place: Place) -> float:
        first = place["first_ns"]
        if not _is_repeated(run, place, 3) or not run.matters(first) or first < _slow_from(place):
            return 0
        # Each process has one such call. With fewer, ranks only waited for one that started late.
        slow, _ = _slow_calls(place, first / 2)
        if not run.rank_count <= slow <= run.report._processes:
            return 0
        return float(first - _median(place) - place["wait_ns"] / run.rank_count)

    if (timer := run.tool("first_ns")) and not timer.filter.get("skip"):
        for place, ns in run.losses(loss):
            inside = _rare_part(run, place, ns * run.rank_count)
            text = (
                f"the first call of {place} takes {seconds(place['first_ns'])}{inside}, against a"
                f" median of {seconds(_median(place))}; cache what it compiles or loads, and keep"
                " it out of timings with PYROCTX_SKIP=1."
            )
            yield Finding(place.path, ns, text)


def input_bound(run: Run) -> Iterator[Finding]:
    def loss(place: Place) -> float:
        if not is_input(place) or place["calls"] < _REPEATED * run.rank_count:
            return 0
        # A loader that prefetches on a thread of its own holds nobody up.
        if run.wall.at_most and not (place.parent and place.parent.path):
            return 0
        steady_ns = place["total_ns"] - place["first_ns"]
        return 0 if _is_hidden_by_gpu(run, place) else run.lost(place, steady_ns)

    for place, _ in run.losses(loss, 0.2):
        total, step = place["total_ns"], place.parent
        whole, of = run.wall_ns * run.rank_count, "the wall time"
        if step and step["total_ns"] >= total and not step["open"]:
            whole, of = step["total_ns"], str(step)
        advice = (
            "load ahead in more workers (a DataLoader's num_workers), or read from faster storage"
        )
        if place["device_ns"] >= total / 2:
            advice = (
                "most of that is the device's work, such as copies to it, so use pinned memory (a"
                " DataLoader's pin_memory) and do not wait for them (non_blocking)"
            )
        text = (
            f"{place} waits {run.amount(total)} for input, {seconds(total / place['calls'])} a call"
            f" and {total / whole:.0%} of {of}; {advice}."
        )
        yield Finding(place.path, run.lost(place, total), text)


def gpu_idle(run: Run) -> Iterator[Finding]:
    busy_ns, span_ns = _devices(run)
    if not span_ns or busy_ns >= _BUSY * span_ns:
        return
    is_sampled, count = run.data("gpu")["sampled"], len(run.data("gpu")["devices"])

    def loss(place: Place) -> float:
        """One gap, as in set-up, has to be larger than one that each step has."""
        ns, calls = place["device_idle_ns"] / count, place["calls"] or place["_calls"]
        return float(ns) if calls >= _REPEATED * run.rank_count or run.matters(ns, 0.5) else 0

    for loop, _ in run.losses(loss, 0.2):
        place = run.narrowest(loop, lambda each: each["device_idle_ns"])  # such as a checkpoint
        ns = place["device_idle_ns"] / count
        advice = f"overlap that work with the device's, or cut it{run.lines.hint(place.path, ns)}"
        if place["device_ns"] > place["device_idle_ns"] / 20:
            advice = (
                "the host does not keep up, so try larger batches, CUDA or HIP graphs or"
                " torch.compile, and fewer synchronizations"
            )
        text = (
            f"{'the mean GPU' if count > 1 else 'the GPU'} is busy {busy_ns / span_ns:.0%} of the"
            f" {'sampled ' * is_sampled}time, and idle for {'about ' * is_sampled}{seconds(ns)}"
            f" while the host is in {place}; {advice}."
        )
        yield Finding(place.path, ns, text)


def tail(run: Run) -> Iterator[Finding]:
    def slow_calls(place: Place) -> tuple[int, float]:
        """Without a slow first call, which is a warm-up."""
        if not _is_repeated(run, place, 20) or place["max_ns"] < (least := _slow_from(place)):
            return 0, 0
        count, ns = _slow_calls(place, least)
        if place["first_ns"] >= least:
            count, ns = count - run.rank_count, ns - run.rank_count * place["first_ns"]
        # Where the other calls do next to nothing, the slow ones may simply be the work.
        usual_ns = (place["calls"] - count) * _median(place)
        is_the_work = usual_ns < ns / (10 if count == 1 else 100)
        if is_the_work and (count == 1 or _rare_part(run, place, ns)):
            return 0, 0
        return (count, ns) if 0 < count <= place["calls"] / 4 else (0, 0)

    def loss(place: Place) -> float:
        count, ns = slow_calls(place)
        return count and run.lost(place, ns - count * _median(place) - _not_its_own(place))

    for place, lost_ns in run.losses(loss):
        count, ns = slow_calls(place)
        look = "see in the timeline" if run.has("trace") else "add the tool trace to see"
        text = (
            f"{count:,} of the {place['calls']:,} calls of {place} take{'s' * (count == 1)}"
            f" {seconds(ns / count)}{' on average' * (count > 1)}{_rare_part(run, place, ns)},"
            f" against a median of {seconds(_median(place))}, which costs {seconds(lost_ns)};"
            f" {look} when they come, and look for work such as logging, checkpoints or garbage"
            " collection."
        )
        yield Finding(place.path, lost_ns, text)


def oversubscribed(run: Run) -> Iterator[Finding]:
    def loss(place: Place) -> float:
        return run.lost(place, place["runnable_ns"])

    widest = max(run.places, key=loss, default=run.root)
    place = run.narrowest(widest, loss)
    if place.parent and place.parent.path and place["wait_ns"] and not place.children:
        place = place.parent  # a rank that yields its core shows that in every call of MPI
    if run.matters(loss(widest), 0.25) and place["total_ns"]:
        text = (
            f"{place} waits {run.amount(place['runnable_ns'])} for a core,"
            f" {place['runnable_ns'] / place['total_ns']:.0%} of its time; run fewer threads"
            " (OMP_NUM_THREADS) or processes on each host, and check their binding, the CPU quota"
            " and other jobs."
        )
        yield Finding(place.path, loss(widest), text)


def blocked(run: Run) -> Iterator[Finding]:
    """Sleep is no loss while another thread or process does the work."""
    advice = "overlap that I/O, lock or sleep with work, or shorten it"
    busy_ns = sum(each["total_ns"] - each["blocked_ns"] for each in run.root.children)

    def loss(place: Place) -> float:
        ns = place["blocked_ns"] - place["wait_ns"] - place["other_threads_ns"]
        if ns < place["total_ns"] / 2 or _is_hidden_by_gpu(run, place):
            return 0
        return float(min(run.lost(place, ns), run.span_ns - busy_ns / run.rank_count))

    for place, ns in run.losses(loss, 0.2, split=True):
        text = (
            f"{place} is asleep for {run.amount(place['blocked_ns'])},"
            f" {place['blocked_ns'] / place['total_ns']:.0%} of its time;"
            f" {advice}{run.lines.hint(place.path, ns)}."
        )
        yield Finding(place.path, ns, text)
    idle_ns = run.wall_ns - run.wall.before_tools_ns - run.lines.running_ns / run.rank_count
    for line, ns in () if run.tool("blocked_ns") else run.heavy_lines(0.2, waiting=True):
        ns = min(ns, idle_ns)
        if run.matters(ns, 0.2) and not _is_hidden_by_gpu(run, run.find(line.path)):
            text = (
                f"{named(line.path)} is asleep for about {run.amount(line.time_ns)} at {line}"
                f"{f', in {line.native}' * bool(line.native)}; {advice}."
            )
            yield Finding(line.path, ns, text)


def hot_line(run: Run) -> Iterator[Finding]:
    for line, ns in run.heavy_lines(0.3, waiting=False):
        if not _is_hidden_by_gpu(run, run.find(line.path)):
            advice = "vectorise or compile it, or run it less often"
            if line.native and line.number:
                advice = f"most of that is in {line.native}, so call it less often or on less data"
            text = (
                f"{named(line.path)} spends about {run.amount(line.time_ns)} at {line},"
                f" {line.time_ns / run.lines.total_ns:.0%} of the sampled time; {advice}."
            )
            yield Finding(line.path, ns, text)


def unmarked(run: Run) -> Iterator[Finding]:
    wall = run.wall
    # With no rows but MPI's, the program has no marks, and its user wants only its waiting.
    is_only_mpi = run.places and all(each["wait_ns"] and not each.children for each in run.places)
    if not wall.unmarked_ns or wall.at_most or is_only_mpi:
        return
    is_large = run.job_size > 1 or not _TRAINING.isdisjoint(run.tree.names)

    def sentence(ns: float, when: str) -> str:
        return (
            f"{named(())} takes {run.amount(ns * run.rank_count)} {when}, {ns / run.wall_ns:.0%} of"
            f" the wall time; mark it or use `pyroctx run --instrument`{run.lines.hint((), ns)}."
        )

    later_ns = wall.unmarked_ns - run.start_up_ns
    # A framework goes on importing after its first region.
    if run.places and later_ns >= max(_IMPORTS_NS, run.wall_ns if is_large else run.span_ns) / 2:
        yield Finding((), later_ns, sentence(later_ns, "after start-up"))
    elif wall.unmarked_ns >= 0.75 * run.wall_ns:
        ns = wall.unmarked_ns - wall.before_tools_ns
        if ns >= (_FRAMEWORK_NS if is_large else _IMPORTS_NS):
            yield Finding((), ns, sentence(ns, "with its imports"), only_alone=True)


# A rule's name is its kind. Where two see one loss, the earlier is nearer to its cause.
RULES = (
    *(stuck, straggler, warm_up, input_bound, gpu_idle, tail, hot_line, unmarked, blocked),
    *(oversubscribed, leak),
)
