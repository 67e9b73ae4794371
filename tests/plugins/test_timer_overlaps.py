"""The time outside all regions, where tasks, ranges and threads overlap."""

import pytest


@pytest.mark.parametrize(
    "body",
    [
        "asyncio.run(together())",
        "with pyroctx.region('main'): asyncio.run(together())",
        "with pyroctx.region('first'): time.sleep(0.1)\nasyncio.run(together())",
        "r = pyroctx.range_start('r')\nwith pyroctx.region('a'): time.sleep(0.2)\n"
        "time.sleep(0.1)\npyroctx.range_stop(r)",
        "pyroctx.range_push('a')\ntime.sleep(0.1)\nr = pyroctx.range_start('r')\ntime.sleep(0.1)\n"
        "pyroctx.range_pop()\ntime.sleep(0.1)\npyroctx.range_stop(r)",
    ],
)
def test_what_overlaps_counts_once(job, body):
    source = f"""
import asyncio, time, pyroctx
class Witness:
    spans = []
    @pyroctx.hookimpl
    def end_region(self, time_ns, elapsed_ns):
        self.spans.append((time_ns - elapsed_ns, time_ns))
    stop_range = end_region
async def one(start, seconds):
    await asyncio.sleep(start)
    with pyroctx.region("request"):
        await asyncio.sleep(seconds)
async def together():
    await asyncio.gather(one(0, 0.1), one(0.02, 0.05), one(0.05, 0.1), one(0.3, 0.05))
with pyroctx.session(Witness):
    exec({body!r})
covered = reached = 0
for begin, end in sorted(Witness.spans):
    covered, reached = covered + max(0, end - max(begin, reached)), max(reached, end)
print(covered)
"""
    covered = int(job.run(source, tools="timer").stdout)
    report = job.report()
    assert report["wall_ns"] - report["unmarked_ns"] == pytest.approx(covered, abs=1000)
    assert "unmarked_at_most" not in report


def test_a_region_left_open_on_another_thread_is_not_added_to_the_main_threads(job):
    job.run(
        """
        import threading, time, pyroctx
        time.sleep(0.5)
        opened = threading.Event()
        def forever():
            with pyroctx.region("daemon"):
                opened.set()
                time.sleep(1000)
        threading.Thread(target=forever, daemon=True).start()
        opened.wait()
        with pyroctx.region("main"):
            time.sleep(0.3)
        """,
        tools="timer",
    )
    report = job.report()
    assert report["unmarked_ns"] > 0.5e9 and report["unmarked_at_most"]
