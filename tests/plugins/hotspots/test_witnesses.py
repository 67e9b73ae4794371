"""py-spy watches the very run that the tool samples, in real libraries."""

import bisect
import importlib.metadata
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

PY_SPY = shutil.which("py-spy", path=Path(sys.executable).parent)
# Imports come first, so that py-spy's stacks through `work` are those of the region.
PROGRAM = """
import pyroctx
{setup}
def work():
    {work}
with pyroctx.region("work"):
    work()
"""
SKLEARN = """
import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
X, y = make_classification(5000, 30, random_state=0)
texts = [" ".join(map(str, row)) for row in np.random.default_rng(0).integers(10, 99, (7000, 100))]
"""
KOKKOS = """
import numpy as np
from peclet import pnm
open("maps", "w").write(open("/proc/self/maps").read())
distances = np.sin(np.indices((100, 100, 100)) / 3).sum(0).astype("f4")
"""


@pytest.fixture
def both(job, sampled):
    """Gives our run, and py-spy's samples by innermost frame."""

    def run(package, setup, work, *options):
        if not list(importlib.metadata.distributions(name=package)):
            pytest.skip(f"could not import '{package}'")
        if not PY_SPY:
            pytest.skip("could not import 'py-spy'")
        script = job.write("job.py", PROGRAM.format(setup=setup, work=work))
        record = PY_SPY, "record", "--format", "raw", "--idle", "-o", "spy.txt", *options, "--"
        threads = {"OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1}
        done = job.command(
            *record, sys.executable, script, tools="timer,hotspots", status=None, **threads
        )
        if "Permission Denied" in done.stderr:
            pytest.skip("this machine has no ptrace for py-spy")
        done.stdout = ""
        leaves = Counter()
        for line in (job.folder / "spy.txt").read_text().splitlines():
            stack, _, count = line.rpartition(" ")
            if ";work (" in stack:
                leaves[stack.rpartition(";")[2]] += int(count)
        return sampled.of(done), leaves

    return run


def shares(pairs):
    counts = Counter()
    for name, count in pairs:
        counts[name] += count
    return Counter({name: count / counts.total() for name, count in counts.items()})


def assert_same_top(ours, theirs):
    """py-spy takes 100 samples a second, and fewer on a busy machine, so its shares are coarse."""
    for one, other in (ours, theirs), (theirs, ours):
        assert one.most_common(1)[0][0] in dict(other.most_common(3))
    top = {name for side in (ours, theirs) for name, _ in side.most_common(4)}
    assert {n: ours[n] for n in top} == pytest.approx({n: theirs[n] for n in top}, abs=0.15)


def test_python_functions_of_scikit_learn(both):
    work = "RandomForestClassifier(50).fit(X, y); CountVectorizer(ngram_range=(1, 2)).fit(texts)"
    run, leaves = both("scikit-learn", SKLEARN, work, "--nonblocking")
    ours = run.samples("function", path="work").items()
    assert_same_top(
        shares((name.rpartition(".")[2], count) for name, count in ours),
        shares((frame.split()[0].rpartition(".")[2], count) for frame, count in leaves.items()),
    )


def test_native_functions_of_kokkos(job, both, native):
    """Its library is stripped, so py-spy gives addresses, and readelf says whose they are."""
    work = "for _ in range(2): pnm.extract_pore_network(distances, (0, 0, 0), (1, 1, 1))"
    run, leaves = both("peclet-pnm", KOKKOS, work, "--native")
    maps = (job.folder / "maps").read_text()
    base, library = re.search(r"(?m)^(\w+)-.* (/.*/_pnm\..*)", maps).groups()
    frames = job.command("readelf", "--debug-dump=frames", library).stdout
    starts = sorted(int(start, 16) for start in re.findall(r"pc=(\w+)\.\.", frames))

    def function_at(address):
        start = starts[bisect.bisect(starts, int(address, 16) - int(base, 16)) - 1]
        return f"{Path(library).name}+{start:#x}"

    ours = run.samples("native", library=library).items()
    theirs = [(frame.split()[0], count) for frame, count in leaves.items() if "/_pnm." in frame]
    assert sum(count for _, count in theirs) > 0.7 * leaves.total()
    assert_same_top(
        shares(ours), shares((function_at(at), count) for at, count in theirs if at[:2] == "0x")
    )
    assert run.top("path", library=library).startswith("work/pnm::")
