import pytest

pytest.importorskip("nvtx")

PACKAGE = """
    import pickle, nvtx
    from nvtx import annotate
    @annotate(color="red")
    def solve(): nvtx.mark("half", domain="mine")
    with pickle.loads(pickle.dumps(annotate("outer", color="blue", domain="mine"))):
        io = nvtx.start_range(message="io", color="green")
        nvtx.push_range("pushed", domain="mine")
        solve()
        nvtx.pop_range(domain="mine")
    nvtx.end_range(io)
    domain = nvtx.get_domain("mine")
    domain.push_range(domain.get_event_attributes("direct", color="red"))
    domain.pop_range()
"""


def test_the_nvtx_package_reaches_the_bus(job, run):
    assert run(PACKAGE, "nvtx").stderr.count("pyroctx:") == 1
    expected = ["outer", "outer/pushed", "outer/pushed/solve", "io", "direct"]
    assert job.calls() == dict.fromkeys(expected, 1)


def test_with_the_nvtx_tool_each_event_reaches_nvtx_once(job, run, root):
    if "can run here" not in job.cli("tools").stdout.partition("\nnvtx")[2].partition("\nroctx")[0]:
        pytest.skip("needs the nvidia-nvtx package")
    injection = job.compile(root / "tests/connectors/nvtx_injection.c", "injection.so")
    done = run(PACKAGE, "nvtx", tools="nvtx,timer", NVTX_INJECTION64_PATH=injection)
    assert done.stdout.splitlines() == [
        *("push outer", "start io", "push pushed", "push solve", "mark half", "pop", "pop", "pop"),
        *("end 101", "push direct", "pop"),
    ]
    assert set(job.calls().values()) == {1}


def test_pytorchs_marks_reach_the_bus_and_still_reach_its_profiler(job, run):
    pytest.importorskip("torch")
    source = """
        import torch
        from torch.cuda.nvtx import range_pop, range_push
        @torch.profiler.record_function("decorated")
        def work(): torch.cuda.nvtx.mark("here")
        cpu = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=cpu) as profile, torch.cuda.nvtx.range("step {}", 1):
            io = torch.cuda.nvtx.range_start("io")
            with torch.profiler.record_function("recorded"):
                print(range_push("pushed"), work(), range_pop())
            torch.cuda.nvtx.range_end(io)
        print([event.name for event in profile.events()])
    """
    assert run(source, "nvtx").stdout == "1 None 1\n['recorded', 'decorated']\n"
    nested = ["step 1", "recorded", "pushed", "decorated"]
    assert job.calls() == {"io": 1, **{"/".join(nested[:end]): 1 for end in range(1, 5)}}


def test_annotated_functions_go_to_joblibs_workers_and_are_counted_there(job, run):
    pytest.importorskip("joblib")
    source = """
        import joblib, nvtx
        domain, scope = nvtx.get_domain("mine"), nvtx.annotate("with")
        @nvtx.annotate("decorated")
        def work(n):
            with scope:
                domain.mark(domain.get_event_attributes("half"))
                return n + 1
        print(joblib.Parallel(2)(joblib.delayed(work)(n) for n in range(3)))
    """
    assert run(source, "nvtx").stdout == "[1, 2, 3]\n"
    assert job.calls() == {"decorated": 3, "decorated/with": 3}


def test_annotate_keeps_what_it_decorates(job, run):
    source = """
        import asyncio, functools, inspect, sys, nvtx
        @nvtx.annotate()
        async def nap(): await asyncio.sleep(0.02)
        @nvtx.annotate("cached")
        @functools.cache
        def caller(): return sys._getframe(1).f_code.co_name
        asyncio.run(nap())
        print(inspect.iscoroutinefunction(nap), caller(), caller.cache_info().misses)
    """
    assert run(source, "nvtx").stdout == "True <module> 1\n"
    assert job.calls() == {"nap": 1, "cached": 1} and job.rows()["nap"]["total_ns"] > 19_000_000


def test_a_record_function_that_fails_to_start_opens_no_region(job, run):
    pytest.importorskip("torch")
    source = """
        import contextlib, torch
        from torch.profiler import record_function
        def fails(record):
            record.args = 7  # PyTorch takes only a string
            with contextlib.suppress(RuntimeError), record: print("started")
        fails(record_function("never"))
        with (reused := record_function("once")): pass
        fails(reused)
        with record_function("after"): pass
    """
    assert run(source, "nvtx").stdout == ""
    assert job.calls() == {"once": 1, "after": 1}
    assert job.report()["notes"] == []
