"""pyroctx.count: sums and rates for each path."""

import asyncio
import contextlib
import decimal
import fractions
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyroctx
from pyroctx import count, region
from pyroctx.reports import Figure


def sums(session, name, **view):
    return {"/".join(row["path"]): row[f"count.{name}"] for row in session.report(**view)}


def test_a_count_goes_to_the_innermost_region_and_has_a_rate(rows):
    with pyroctx.session("timer") as session:
        count("tokens", 1)
        with region("train"):
            count("errors", 0)
            for size in (10, 20, 2**53):
                with pyroctx.kernel("step"):
                    count("tokens", size)
                    count(amount=0.25, name="loss")
            with region("save"):
                count("tokens", 1), count("tokens", -3)
    found = rows(session)
    step = found["train/step"]
    assert sums(session, "tokens") == {
        "(outside regions)": 1,
        "train": None,
        "train/step": 2**53 + 30,
        "train/save": -2,
    }
    assert step["rate.tokens"] == pytest.approx((2**53 + 30) / (step["total_ns"] / 1e9))
    assert (step["count.loss"], step["count.errors"]) == (0.75, None)
    assert (found["train"]["count.errors"], found["train"]["rate.errors"]) == (0, 0)
    assert found["train"]["rate.tokens"] is found["(outside regions)"]["rate.tokens"] is None


def test_whole_sums_stay_exact_and_go_on_past_64_bits():
    with pyroctx.session("timer") as session, region("a"):
        for amount in (2**53, 1, 1, 1):
            count("exact", amount)
        for _ in range(4):
            count("flops", 2**62)
    assert (sums(session, "exact"), sums(session, "flops")) == ({"a": 2**53 + 3}, {"a": 2**64})


@pytest.mark.parametrize(
    ("name", "amount", "total", "rate"),
    [
        ("bytes", 3e9, "3.00 GB", "1.50 GB/s"),
        ("Read Bytes ", 1500, "1.50 kB", "750 B/s"),
        ("flops", 5e12, "5.00 TFLOP", "2.50 TFLOP/s"),
        ("gemm_FLOPs", 4e18, "4.00 EFLOP", "2.00 EFLOP/s"),
        ("tokens", 24_680, "24,680", "12.34 k/s"),
        ("gigabytes", 1, "1", "0.5 /s"),
    ],
)
def test_a_counts_name_gives_its_unit(name, amount, total, rate):
    with pyroctx.session("timer") as session, region("a"):
        count(name, amount)
    report = session.report()
    assert report.columns[f"count.{name}"].text(report[0][f"count.{name}"]) == total
    assert report.columns[f"rate.{name}"].text(amount / 2) == rate
    assert total in str(report) and f"{name}/s" in str(report)
    assert session.report(sort=f"{name}/s")


def test_a_figure_prints_any_rate():
    texts = map(Figure("flops/s").text, (0, -2e9, 1e30, None))
    assert [*texts] == ["0 FLOP/s", "-2.00 GFLOP/s", "1e+12 EFLOP/s", "-"]


class Tensor:
    shape = ()

    def __float__(self):
        raise AssertionError("its value was read")

    __index__ = __float__


@pytest.mark.parametrize(
    "amount",
    [
        *("3", None, b"3", [3], 1j, Tensor(), np.ones(()), np.ones(2)),
        *(np.str_("3"), np.complex64(1), np.complex128(1), np.timedelta64(3, "s")),
    ],
    ids=lambda amount: type(amount).__name__,
)
def test_an_amount_that_is_no_number_is_the_same_error_with_tools_on_and_off(amount):
    said = []
    for tools in (contextlib.nullcontext(), pyroctx.session("timer")):
        with tools, pytest.raises(TypeError, match="must be a real number, not") as error:
            count("n", amount)
        said.append(str(error.value))
    assert said[0] == said[1] and type(amount).__name__ in said[0]


def test_a_wrong_call_is_a_type_error(either_way):
    for arguments in ((), ("n",), (3, 3), ("n", 1, 2)):
        with pytest.raises(TypeError):
            count(*arguments)


def test_a_real_tensors_value_is_never_read(job):
    pytest.importorskip("torch")
    source = """
        import torch, pyroctx
        x = torch.ones(3, 5, device="meta")  # reading its value would be a RuntimeError
        with pyroctx.region("a"):
            pyroctx.count("tokens", x.numel())
            for tensor in (x.sum(), torch.tensor(1), torch.nn.Parameter(torch.ones(()))):
                try:
                    pyroctx.count("tokens", tensor)
                except TypeError as error:
                    print(error)
    """
    assert job.run(source, tools="timer").stdout.count("x.shape[0]") == 3
    assert job.rows()["a"]["count.tokens"] == 15


def test_any_real_scalar_works():
    ones = [kind(1) for kind in (np.int8, np.uint64, np.float16, np.float32, np.longdouble)]
    ones += [np.float64(1), np.True_, True, fractions.Fraction(1), decimal.Decimal(1)]
    with pyroctx.session("timer") as session, region("a"):
        for one in ones:
            count("n", one)
    assert sums(session, "n") == {"a": len(ones)}


@pytest.mark.parametrize("tools", ["timer", "logger", "timer,trace,logger"])
def test_nan_and_infinity_are_dropped_and_counted(job, tools):
    source = """
        import decimal, math, pyroctx
        with pyroctx.region("a"):
            odd = 1e308, 10**400, decimal.Decimal("sNaN")
            for amount in (2, math.nan, math.inf, -math.inf, *odd):
                pyroctx.count("n", amount)
    """
    job.run(source)
    said = job.run(source, tools=tools).stderr
    assert said.count("dropped 6 count(s) whose amount was NaN") == 1
    assert said.count("  count 'n' + ") == said.count("  count 'n' + 2\n") == ("logger" in tools)
    assert "timer" not in tools or job.rows()["a"]["count.n"] == 2


@pytest.mark.parametrize("workers", [0, 2])
def test_past_100_names_there_is_one_note(job, workers):
    source = f"""
        import os, pyroctx
        def work(prefix):
            with pyroctx.region("a"):
                for number in range(2000):
                    pyroctx.count(f"{{prefix}}{{number}}", 1)
            with pyroctx.region("late"):
                pyroctx.count(f"{{prefix}}0", 5)
        work("n")
        for worker in range({workers}):
            if not os.fork():
                work(f"worker {{worker}} ")
                os._exit(0)
            os.wait()
    """
    assert job.run(source, tools="timer").stderr.count("past the first 100") == 1
    late = job.rows()["late"]
    assert [late[key] for key in late if key.startswith("count.")].count(None) == 99
    assert sum(late[key] or 0 for key in late if key.startswith("count.")) == 5


def test_counts_merge_over_threads_and_processes_and_outlive_sigkill(job):
    source = """
        import os, signal, threading, pyroctx
        def work():
            for _ in range(100):
                with pyroctx.region("step"):
                    pyroctx.count("tokens", 3)
        work()
        if not os.fork():
            work()
            os._exit(0)
        os.wait()
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
        for epoch in range(2):
            with pyroctx.region("epoch"):
                pyroctx.count("tokens", 7)
                if epoch:
                    os.kill(os.getpid(), signal.SIGKILL)
    """
    job.run(source, tools="timer", status=-signal.SIGKILL)
    rows = job.rows()
    assert rows["step"]["count.tokens"] == 900 and rows["step"]["rate.tokens"]
    # Half of its amounts belong to a call whose time is unknown.
    assert (rows["epoch"]["count.tokens"], rows["epoch"]["rate.tokens"]) == (14, None)
    by_thread = job.report("--per", "thread")["rows"]
    assert [row["count.tokens"] for row in by_thread if row["path"] == ["step"]] == [300] * 3


def test_tasks_and_generators_count_in_their_own_regions():
    @region("load")
    def batches():
        for _ in range(3):
            count("n", 1)
            yield

    async def request(name, amount):
        with region(name):
            await asyncio.sleep(0)
            count("n", amount)

    async def both():
        await asyncio.gather(request("a", 100), request("b", 200))

    with pyroctx.session("timer") as session:
        with region("train"):
            for _ in batches():
                count("n", 10)
        asyncio.run(both())
    assert sums(session, "n") == {"train": 30, "train/load": 3, "a": 100, "b": 200}


def kernel_on_a_pool():
    threads = set()

    def body(chunk):
        threads.add(threading.get_ident())
        count("bytes", 8 * (chunk.stop - chunk.start))
        time.sleep(0.001)

    with ThreadPoolExecutor(4) as pool:
        pyroctx.parallel_for("axpy", 1000, body, space=pool, chunk=100)
    assert threading.get_ident() not in threads


def test_a_kernels_body_counts_for_it_on_pool_threads(rows):
    with pyroctx.session("timer") as session:
        kernel_on_a_pool()
    [row] = rows(session).values()
    assert row["count.bytes"] == 8000
    assert row["rate.bytes"] == pytest.approx(8000e9 / row["total_ns"])


@pytest.mark.parametrize(
    ("option", "value", "heard"), [("EVERY", 3, 2), ("SKIP", 2, 4), ("INCLUDE", "axpy|step", 6)]
)
def test_a_count_follows_its_call_through_filters(monkeypatch, rows, option, value, heard):
    @region("step")
    def step():
        count("bytes", 8000)

    async def in_a_task():
        step()

    monkeypatch.setenv(f"PYROCTX_{option}", str(value))
    for work in (step, kernel_on_a_pool, lambda: asyncio.run(in_a_task())):
        with pyroctx.session("timer") as session:
            for _ in range(6):
                work()
        [row] = rows(session).values()
        assert (row["calls"], row["count.bytes"]) == (heard, heard * 8000)


def test_a_count_in_an_excluded_region_belongs_to_the_one_around_it(monkeypatch, make_recorder):
    monkeypatch.setenv("PYROCTX_TIMER_EXCLUDE", "inner")
    monkeypatch.setenv("PYROCTX_TIMER_EVERY", "2")
    with pyroctx.session("timer", recorder := make_recorder()) as session:
        for amount in (1, 10, 100, 1000):
            with region("outer"), region("inner"):
                count("inner", amount)
    assert sums(session, "inner") == {"outer": 101}
    assert sum(each["amount"] for hook, each in recorder.events if hook == "count") == 1111


def test_a_pause_hides_counts():
    with pyroctx.session("timer") as session, region("a"):
        pyroctx.pause()
        count("n", 1)
        pyroctx.resume()
        count("n", 2)
    assert sums(session, "n") == {"a": 2}


def test_a_deep_copy_counts_its_bytes(rows):
    with pyroctx.session("timer") as session, region("setup"):
        for _ in range(2):
            pyroctx.deep_copy(np.empty(1000), np.ones(1000), dst_name="u")
    copy = rows(session)["setup/u"]
    assert copy["count.bytes"] == 16_000
    assert copy["rate.bytes"] == pytest.approx(16_000e9 / copy["total_ns"])


def test_a_plugin_hears_each_count(heard):
    began = time.monotonic_ns()
    with region("a"):
        count("tokens", np.int32(7))
        count("loss", 0.5)
    (_, outer), (_, tokens), (_, loss), _ = heard.events
    assert [repr(each["amount"]) for each in (tokens, loss)] == ["7", "0.5"]
    assert (tokens["name"], tokens["path"]) == ("tokens", ("a",))
    assert tokens["parent_id"] == outer["span_id"]
    assert tokens["thread_id"] == threading.get_native_id()
    assert began < tokens["time_ns"] < loss["time_ns"] < time.monotonic_ns()


def test_a_c_program_counts_for_native_and_python_tools(job):
    source = """
        #include <math.h>
        #include <pyroctx.h>
        int main(void) {
            pyroctx_count("early", 1);
            pyroctx_initialize();
            pyroctx_push("gemm");
            for (int i = 0; i < 3; i++)
                pyroctx_count("flops", 2e9);
            pyroctx_count("flops", NAN);
            pyroctx_count(NULL, 0.5);
            pyroctx_pop();
        }
    """
    program = job.compile(job.write("counts.c", source), "counts")
    assert job.command(program).stderr == ""
    said = job.command(program, tools="timer,logger").stderr
    assert said.count("count 'flops' + 2000000000\n") == 3 and "count '' + 0.5" in said
    assert "6.00 GFLOP" in said and said.count("dropped 1 count(s)") == 1
    assert [key for key in job.rows()["gemm"] if "count." in key] == ["count.", "count.flops"]


def test_any_name_stays_text(job):
    names = [
        "two\nlines",
        "\x1b[2J",
        "=1+1",
        "<script>",
        "héllo 世界",
        "a:b c",
        "calls",
        "x" * 5000,
    ]
    source = f"""
        import pyroctx
        with pyroctx.region("a"):
            for name in {names!r}:
                pyroctx.count(name, 2)
    """
    done = job.run(source, tools="timer,logger")
    assert all(line.isprintable() for line in done.stderr.split("\n"))
    row = job.rows()["a"]
    assert row["calls"] == 1 and all(row[f"count.{name}"] == 2 for name in names)
    assert ",count.=1+1," in job.cli("report", "--format", "csv").stdout
    page = job.cli("report", "--format", "html").stdout
    assert "<script>/s" not in page and r"\u003cscript\u003e/s" in page
