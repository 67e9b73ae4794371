"""A PyTorch that the source does not know costs one warning, and nothing else."""

import pytest

PACKAGE = """
    import ctypes, types
    __version__ = {version!r}
    version = types.SimpleNamespace(cuda=None, hip=None)
    library = ctypes.CDLL("./libc10.so")
    def UntypedStorage(size, device):
        library.make(size)
"""
# It has the functions that we look for, but no call of them goes through the dynamic linker.
BOUND_INSIDE = """
    #include <stdlib.h>
    void *_ZN3c109alloc_cpuEm(size_t size) { return malloc(size); }
    void _ZN3c108free_cpuEPv(void *block) { free(block); }
    void make(int size) { _ZN3c108free_cpuEPv(_ZN3c109alloc_cpuEm(size)); }
"""
PROGRAM = """
    import pyroctx, torch, numpy
    for _ in range(2):
        with pyroctx.session("memory") as session, pyroctx.region("work"):
            numpy.empty(1000)
        report = session.report()
        print([row["allocated_bytes"] for row in report], *report.notes)
"""


@pytest.mark.parametrize(
    ("package", "library", "cause"),
    [
        (PACKAGE.format(version="9.0.0"), BOUND_INSIDE, "it knows only the releases 2.x"),
        (PACKAGE.format(version="2.99.0"), BOUND_INSIDE, "is not the one that it knows"),
        (PACKAGE.format(version="2.99.0"), "void make(int size) {}", "not the one that it knows"),
        ("__version__ = '2.99.0'", "", "has no attribute 'UntypedStorage'"),
    ],
    ids=["a new major release", "bound inside", "other names", "other Python"],
)
def test_one_warning_and_a_note_in_each_report(job, package, library, cause):
    job.write("torch/__init__.py", package)
    job.compile(job.write("c10.c", library), "libc10.so", "-Wl,-Bsymbolic")
    done = job.run(PROGRAM)
    (warning,) = done.stderr.splitlines()
    assert warning.startswith("pyroctx: in PyTorch ")
    assert cause in warning
    reports = done.stdout.splitlines()
    assert len(reports) == 2
    assert all(each.startswith("[8000] memory's figures") and cause in each for each in reports)
