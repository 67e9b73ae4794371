"""Real libraries give the same bits with us as without, and the same call counts as cProfile."""

import collections
import json
import sys

import pytest

HARNESS = """
import cProfile, hashlib, json, os, sys, pyroctx
pyroctx.pause()
{setup}
work()  # so that imports and caches are out of the way
profile = cProfile.Profile()
if "PYROCTX_INSTRUMENT" in os.environ:
    pyroctx.resume()
else:
    profile.enable()
results = work()
profile.disable(), pyroctx.pause()
modules = {{vars(module).get("__file__"): name for name, module in list(sys.modules.items())}}
calls = [
    (f"{{modules.get(entry.code.co_filename)}}.{{entry.code.co_qualname}}", entry.callcount)
    for entry in profile.getstats()
    if not isinstance(entry.code, str) and not entry.code.co_name.endswith(("comp>", "expr>"))
]
print(json.dumps([hashlib.sha256(b"".join(each.tobytes() for each in results)).hexdigest(), calls]))
"""
KMEANS = """
import numpy as np
from sklearn.cluster import KMeans
points = np.random.default_rng(0).normal(size=(500, 4))
def work():
    model = KMeans(5, n_init=3, random_state=0).fit(points)
    return model.cluster_centers_, model.predict(points)
"""
SPARSE = """
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg, spsolve
def work():
    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(20, 20))
    matrix = sparse.kronsum(line, line).tocsr()
    return spsolve(matrix, np.ones(400)), cg(matrix, np.ones(400))[0]
"""
TRAINING = """
import torch
torch.set_num_threads(1)
def work():
    torch.manual_seed(0)
    model = torch.nn.Transformer(16, 2, 1, 1, 32, batch_first=True)
    optimizer, x = torch.optim.Adam(model.parameters()), torch.randn(2, 4, 16)
    for _ in range(2):
        model(x, x).square().mean().backward()
        optimizer.step()
    return [each.detach().numpy() for each in model.parameters()]
"""


@pytest.mark.parametrize(
    ("package", "setup"),
    [("sklearn", KMEANS), ("scipy.sparse", SPARSE), ("torch.nn", TRAINING)],
    ids=["kmeans", "sparse", "transformer"],
)
def test_results_and_call_counts(job, run, package, setup):
    pytest.importorskip(package)
    source = HARNESS.format(setup=setup)
    digest, profiled = json.loads(job.run(source, OMP_NUM_THREADS=1).stdout)
    done = run(source, f"{package}.*", OMP_NUM_THREADS=1, PYROCTX_STRICT=1)
    assert json.loads(done.stdout)[0] == digest

    expected, counted = collections.Counter(), collections.Counter()
    for name, calls in profiled:
        expected[name] += calls * name.startswith(f"{package}.")
    for row in job.report()["rows"]:
        counted[row["path"][-1]] += row["calls"]
    assert len(+expected) > 40
    assert {name: counted[name] for name in +expected} == +expected


def test_a_packages_own_tests_pass_with_everything_instrumented(job):
    pytest.importorskip("hypothesis")  # NumPy's tests need it
    suites = ["numpy.polynomial.tests.test_polynomial", "numpy.lib.tests.test_arraysetops"]
    command = [sys.executable, "-m", "pytest", "-q", "-rA", "--pyargs", *suites]

    def outcomes(done):
        return [line for line in done.stdout.splitlines() if line.startswith(("PASS", "FAIL"))]

    plain = outcomes(job.command(*command, status=None))
    assert len(plain) > 100
    done = job.cli("run", "--instrument", "*", "--", *command, status=None, PYROCTX_STRICT=1)
    assert outcomes(done) == plain
    assert "_pytest." in done.stderr
