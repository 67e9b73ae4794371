"""Nothing is closed or freed while an event can still reach it."""

import pytest

EVENTS = {
    "begin_region": 'with pyroctx.region("slow"): pass',
    "end_region": 'with pyroctx.region("slow"): pass',
    "stop_range": 'pyroctx.range_stop(pyroctx.range_start("slow"))',
    "allocate": 'pyroctx.allocate("slow", 128, 8)',
}


@pytest.mark.parametrize("hook", EVENTS)
def test_a_session_ends_while_another_thread_is_in_a_slow_hook(job, hook):
    source = f"""
        import threading
        import pyroctx

        inside, ended = threading.Event(), threading.Event()

        class Exporter:
            @pyroctx.hookimpl
            def {hook}(self, name):
                if name == "slow":
                    inside.set()
                    ended.wait()

        def work():
            {EVENTS[hook]}

        thread = threading.Thread(target=work)
        # Begins run in this order and ends in reverse, so either way some are yet to be called.
        with pyroctx.session("trace", Exporter, "memory", "timer") as session:
            with pyroctx.region("first"):
                pyroctx.allocate("a", 64, 100)
            thread.start()
            inside.wait()
        assert ["first"] in [row["path"] for row in session.report()]

        # These take the place of whatever was freed.
        canaries = [b"\\xff" * size for size in range(16, 4096, 8) for _ in range(8)]
        with pyroctx.session("timer", "memory") as later:
            ended.set()
            thread.join()
            with pyroctx.region("second"):
                pass
        assert all(each.count(255) == len(each) for each in canaries)
        assert [row["path"] for row in later.report()] == [["second"]]

        # The stuck tools have given their places back.
        with pyroctx.session(*(Exporter() for _ in range(16))):
            pass
    """
    job.run(source)
