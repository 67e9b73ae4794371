"""Kokkos and its tools behave as they do when Kokkos loads the tool itself."""

import textwrap
from pathlib import Path

import pytest

from pyroctx.connectors.kokkos.source import LIBRARY

HERE = Path(__file__).parent
TUNED, UNTUNED = "team size 2, vector length 2\n", "team size 1, vector length 0\n"
CALLER = f"""
import ctypes, threading, pyroctx
ours = ctypes.CDLL({LIBRARY!r})
ours.kokkosp_init_library(0, 20240906, 0, None)

class Space(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char * 64)]

def view(name, address):
    return Space(b"Host"), name, ctypes.c_void_p(address), ctypes.c_uint64(8)

def span(kind, name, device):
    id = ctypes.c_uint64()
    getattr(ours, "kokkosp_begin_" + kind)(name, device, ctypes.byref(id))
    getattr(ours, "kokkosp_end_" + kind)(id)

def give_fence(function):
    global fence
    fence = ctypes.CFUNCTYPE(None, ctypes.c_uint32)(function)
    class Actions(ctypes.Structure):
        _fields_ = [("fence", type(fence)), ("unused", ctypes.c_void_p * 31)]
    ours.kokkosp_request_tool_settings(1, (ctypes.c_bool * 256)(True))
    ours.kokkosp_provide_tool_programming_interface(1, Actions(fence))
"""


def tuner(job, name="tuner", *flags):
    return job.compile(HERE / "kokkos_tuner.c", f"{name}.so", f'-DNAME="{name}"', *flags)


def strict(job):
    return job.compile(HERE / "kokkos_strict_tool.c", "strict.so", '-DNAME="s"', "-DFIRST_ID=0")


def host(job, name="host"):
    return job.compile(HERE / "kokkos_tuning_host.c", name, "-ldl")


def call(job, source, **keywords):
    return job.run(CALLER + textwrap.dedent(source), **keywords)


@pytest.mark.parametrize("tools", ["", "timer", "timer,./strict.so"])
def test_with_no_tuner_we_do_not_look_like_one(job, tools):
    strict(job)
    assert job.command(host(job), tools=tools, KOKKOS_TOOLS_LIBS=LIBRARY).stdout == UNTUNED


@pytest.mark.parametrize(("flags", "size"), [([], TUNED), (["-DWATCHES"], UNTUNED)])
def test_a_tuner_hears_the_same_wherever_it_is_named(job, flags, size):
    program, tool = host(job), tuner(job, "tuner", *flags)
    alone = job.command(program, KOKKOS_TOOLS_LIBS=tool).stdout
    assert alone.endswith(size) and alone.count("tuner: ") == 5
    for variables in (
        {"KOKKOS_TOOLS_LIBS": f"{LIBRARY};{tool}", "tools": "timer"},
        {"KOKKOS_TOOLS_LIBS": f"{LIBRARY};;{tool}"},
        {"KOKKOS_TOOLS_LIBS": LIBRARY, "tools": f"timer,{tool}"},
    ):
        assert job.command(program, **variables).stdout == alone, variables


@pytest.mark.parametrize("first", ["import pyroctx", ""])
def test_a_listed_tuner_is_asked_inside_python(job, first):
    source = (
        f"{first}\nimport ctypes\nkokkos = ctypes.CDLL('./host.so')\nkokkos.start(), kokkos.run()"
    )
    host(job, "host.so")
    assert job.run(source, tools=tuner(job), KOKKOS_TOOLS_LIBS=LIBRARY).stdout.endswith(TUNED)


def test_a_tuner_is_asked_only_in_the_session_in_which_kokkos_started(job):
    host(job, "host.so"), tuner(job)
    source = """
        import ctypes, pyroctx
        kokkos = ctypes.CDLL("./host.so")
        with pyroctx.session("./tuner.so"):
            kokkos.start(), kokkos.run()
        print("later", flush=True)
        with pyroctx.session("./tuner.so"):
            kokkos.run()
    """
    done = job.run(source)
    first, later = done.stdout.split("later\n")
    assert first.endswith(TUNED) and "context" not in later and not later.endswith(TUNED)
    assert done.stderr.count("tuner.so is a tuner, but Kokkos will not ask it") == 1


@pytest.mark.parametrize("first_is_listed", [True, False])
def test_of_two_tuners_the_first_is_asked_and_the_other_gets_a_warning(job, first_is_listed):
    watcher, a, b = tuner(job, "watcher", "-DWATCHES"), tuner(job, "a"), tuner(job, "b")
    tools, chain = (f"{a},{b}", LIBRARY) if first_is_listed else (b, f"{LIBRARY};{a}")
    done = job.command(host(job), tools=f"{watcher},{tools}", KOKKOS_TOOLS_LIBS=chain)
    assert {line.split()[0] for line in done.stdout.splitlines()} == {"a:", "team"}
    assert done.stdout.endswith(TUNED)
    assert done.stderr.count("will not ask") == done.stderr.count("b.so is a tuner") == 1


def said_by(name, text):
    return [line.partition(": ")[2] for line in text.splitlines() if line.startswith(f"{name}: ")]


@pytest.mark.parametrize(
    ("argument", "heard"),
    [("--kokkos-tools-args=-n 3,4", "option n 3"), ("--kokkos-tools-help", "help for program")],
)
def test_arguments_help_copies_and_dual_views_reach_each_tool(job, kokkos_program, argument, heard):
    a, b = tuner(job, "a", "-DWATCHES"), tuner(job, "b", "-DWATCHES")
    alone = said_by("a", job.command(kokkos_program, argument, KOKKOS_PROFILE_LIBRARY=a).stdout)
    assert heard in alone
    assert "help" in argument or {"copy y x 1", "sync field 1 1", "modify field 1 0"} < {*alone}
    done = job.command(kokkos_program, argument, tools=f"{a},{b}", KOKKOS_PROFILE_LIBRARY=LIBRARY)
    assert said_by("a", done.stdout) == said_by("b", done.stdout) == alone


def test_kokkos_arguments_reach_a_tool_that_python_started_unless_it_has_its_own(job):
    source = """
        for words in [b"program"], [b"program", b"-n", b"3"]:
            ours.kokkosp_parse_args(len(words), (ctypes.c_char_p * 4)(*words))
    """
    tools = f"{tuner(job, 'a', '-DWATCHES')},{tuner(job, 'b', '-DWATCHES')}"
    said = call(job, source, tools=tools, PYROCTX_B_ARGS="-n 5 " + "x " * 100).stdout
    assert said_by("a", said) == ["0 arguments", "option n 3", "2 arguments"]
    assert said_by("b", said) == ["option n 5", "102 arguments"]


def test_a_tool_gets_the_device_id_and_the_name_that_kokkos_gave(job):
    ids = [1 << 24 | 1, 2 << 24 | 3 << 17 | 0x1FFFF, 9 << 24 | 5, 0]
    source = f"""
        # Each fence that we make for the tool is itself a call from Kokkos.
        give_fence(lambda _: span("fence", b"Kokkos::Tools::fence", 0))
        with pyroctx.session("./strict.so"):
            for id in {ids}:
                span("parallel_for", b"Z4mainEUliE2_", id)
            with pyroctx.kernel("python", device=1):
                pass
    """
    strict(job)
    call(job, source)
    kernels = [line for line in (job.folder / "s.log").read_text().splitlines() if " on " in line]
    assert [(line.split()[1], int(line.split()[3], 0)) for line in kernels] == [
        *(("Z4mainEUliE2_", id) for id in ids),
        ("python", 0x2020000),
    ]


def test_a_tool_that_fences_by_itself_gets_its_fences_while_that_is_safe(job):
    source = """
        fences = []
        give_fence(fences.append)
        span("parallel_for", b"k", 77)
        with pyroctx.kernel("python"):
            pass
        other = threading.Thread(target=span, args=("parallel_for", b"k", 78))
        other.start(), other.join()
        print(fences)
    """
    done = call(job, source, tools=tuner(job, "fencer", "-DWATCHES", "-DFENCES"))
    assert done.stdout.endswith("[77, 0]\n") and done.stderr.count("PYROCTX_KOKKOS_FENCE=1") == 1


@pytest.mark.parametrize(
    ("variable", "ours"),
    [("KOKKOS_TOOLS_SAMPLER_SKIP", "PYROCTX_EVERY"), ("KOKKOSP_KERNEL_FILTER", "PYROCTX_INCLUDE")],
)
def test_upstreams_sampler_and_filter_are_refused_before_they_run(job, variable, ours):
    source = f"""
        #include <stdlib.h>
        void kokkosp_init_library(void) {{ exit(getenv("{variable}") ? 254 : 255); }}
    """
    tools = f"{job.compile(job.write('any.c', source), 'any.so')},timer"
    assert ours in job.run("import pyroctx", tools=tools, status=1).stderr
    assert ours in job.command(host(job), tools=tools, status=2, KOKKOS_TOOLS_LIBS=LIBRARY).stderr


def test_a_double_or_unknown_free_gets_a_note_and_that_of_an_older_view_none(job):
    source = """
        allocate, free = ours.kokkosp_allocate_data, ours.kokkosp_deallocate_data
        allocate(*view(b"before the tools", 0x1000))
        with pyroctx.session("memory"):
            allocate(*view(b"of an earlier session", 0x2000))
        with pyroctx.session("memory") as quiet:
            free(*view(b"before the tools", 0x1000))
            free(*view(b"of an earlier session", 0x2000))
            free(*view(b"[unlabeled]", 0x3000))  # scratch space, older than Kokkos's tool
        with pyroctx.session("memory") as noted:
            allocate(*view(b"twice", 0x4000))
            for address in 0x4000, 0x4000, 0x5000:
                free(*view(b"twice", address))
        for session in quiet, noted:
            print([note for note in session.report().notes if "free" in note])
    """
    assert call(job, source).stdout == "[]\n['ignored 2 double or unknown free(s).']\n"
