import pytest

# A stand-in for rocprofiler-sdk's library, which is in no registry. As that, it has no callback.
SDK = r"""
    #include <stdio.h>
    #define SAY(...) (fprintf(stderr, "sdk: " __VA_ARGS__), 0)
    int roctxRangePushA(const char *text) { return SAY("push %s\n", text); }
    int roctxRangePop(void) { return SAY("pop\n"); }
    long roctxRangeStartA(const char *text) { return SAY("start %s\n", text) + 1; }
    void roctxRangeStop(long id) { (void)SAY("stop\n"); }
    void roctxMarkA(const char *text) { (void)SAY("mark %s\n", text); }
"""


@pytest.fixture
def sdk(job):
    return job.compile(job.write("sdk.c", SDK), "librocprofiler-sdk-roctx.so")


@pytest.fixture(scope="session")
def said():
    """The lines of a run's stderr that have this start, without it."""
    return lambda done, start="pyroctx: ": [
        line.removeprefix(start) for line in done.stderr.splitlines() if line.startswith(start)
    ]
