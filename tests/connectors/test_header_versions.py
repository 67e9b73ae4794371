"""Code that was built against an earlier or a later pyroctx.h, on today's bus.

released/pyroctx.h is the header of the first release, and must never change.
"""

import json
import re
from pathlib import Path

import pytest

from pyroctx.hooks import kinds

RELEASED = Path(__file__).with_name("released") / "pyroctx.h"
PRELUDE = """
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const pyroctx_label *label(const char *text) { return pyroctx_intern(text, strlen(text)); }

/* A copy whose last byte is the last that can be read. */
static const pyroctx_event *at_edge(pyroctx_event event) {
    size_t page = sysconf(_SC_PAGESIZE);
    char *start = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start + page, page, PROT_NONE);
    return memcpy(start + page - sizeof event, &event, sizeof event);
}
"""
SEND = """
void feed(void) {
    static char owner;
    pyroctx_push("solve");
    pyroctx_begin(at_edge((pyroctx_event){PYROCTX_DEEP_COPY, .name = label("y"), .nbytes = 64,
        .space = label("Cuda"), .src_name = label("x"), .src_space = label("Host")}), &owner);
    pyroctx_emit(at_edge((pyroctx_event){PYROCTX_MARK, .name = label("half")}));
    pyroctx_end(&owner);
    pyroctx_emit(at_edge((pyroctx_event){PYROCTX_GPU, .name = label("axpy"), .time_ns = 5,
        .elapsed_ns = 70, .track = 3, .device = 1, .path = pyroctx_current_path()}));
    pyroctx_pop();
}
int main(void) { pyroctx_initialize(); feed(); pyroctx_finalize(); }
"""
WATCH = """
    import pyroctx
    @pyroctx.hookimpl
    def begin_deep_copy(dst_name, dst_space, src_name, src_space, nbytes):
        print("heard", dst_name, dst_space, src_name, src_space, nbytes)
    @pyroctx.hookimpl
    def mark(name): print("heard", name)
    @pyroctx.hookimpl
    def device_work(name, stream, elapsed_ns): print("heard", name, stream, elapsed_ns)
"""
HEARD = ["y Cuda x Host 64", "half", "axpy 3 70"]
PRINT_KINDS = """
static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    uint64_t *ends = pyroctx_row(tool, event->thread, event->path);
    ++*ends;
    printf("%d %s\\n", event->kind, event->name->text);
}
static void mark(pyroctx_tool *tool, const pyroctx_event *event) { printf("%d\\n", event->kind); }
const char *pyroctx_tool_open(pyroctx_tool *tool) {
    *tool = (pyroctx_tool){.abi = PYROCTX_ABI, .kinds = ~0u, .end = end, .mark = mark};
    pyroctx_record(tool, "kinds", 1, "ends:sum");
    return NULL;
}
"""


@pytest.fixture
def headers(job, root):
    """The later one has two more kinds, and more fields in an event and in a tool."""
    today = root / "hooks/include/pyroctx.h"
    text = today.read_text()
    for pattern, replacement in (
        (r"(#define PYROCTX_ABI) \d+", r"\1 99"),
        (r"(X\(.*\))\n", r'\1 X(LATER_SPAN, "later", true) X(LATER_INSTANT, "soon", false)\n'),
        (r"} pyroctx_event;", r"uint64_t later[40]; } pyroctx_event;"),
        (r"(\(\*close\).*;)", r"\1 void *later[8];"),
    ):
        text, count = re.subn(pattern, replacement, text)
        assert count == 1, pattern
    return {"released": RELEASED, "today": today, "later": job.write("later.h", text)}


def build(job, header, source, output, *flags):
    path = job.write(f"{output}.c", f'#include "{header}"\n{PRELUDE}{source}')
    return job.compile(path, output, *flags)


def heard(text):
    return [line.removeprefix("heard ") for line in text.splitlines() if line.startswith("heard")]


@pytest.mark.parametrize("version", ["released", "today", "later"])
def test_a_program_and_a_library_are_heard_and_read_no_further_than_their_event(
    job, headers, version
):
    tools = f"timer,trace,{job.write('watch.py', WATCH)}"
    done = job.command(build(job, headers[version], SEND, "program"), tools=tools)
    assert heard(done.stderr) == HEARD
    assert job.calls() == {"solve": 1, "solve/y": 1}

    library = build(job, headers[version], SEND, "library.so")
    done = job.run(
        "import ctypes, sys, pyroctx; ctypes.CDLL(sys.argv[1]).feed()", library, tools=tools
    )
    assert heard(done.stdout) == HEARD


def test_a_released_tool_that_asks_for_every_kind_gets_only_those_it_knows(job, headers):
    source = """
    int main(void) {
        pyroctx_initialize();
        pyroctx_push("solve");
        for (int kind = PYROCTX_RESUME + 1; kind < PYROCTX_KINDS; kind++)
            pyroctx_emit(&(pyroctx_event){kind});
        pyroctx_mark("done");
        pyroctx_pop();
    }"""
    program = build(job, headers["today"], source, "program")
    old, new = (
        build(job, headers[each], PRINT_KINDS, f"{each}.so") for each in ("released", "today")
    )
    known = [str(kinds.NAMES.index("mark")), "0 solve"]
    assert job.command(program, tools=old).stdout.splitlines() == known
    assert job.rows()["solve"]["ends"] == 1
    added = [str(kinds.NAMES.index(name)) for name in ("device_time", "lost")]
    assert set(job.command(program, tools=new).stdout.splitlines()) >= {*added, *known}


def test_kinds_that_the_bus_does_not_know_reach_no_tool_and_end_no_other_span(job, headers):
    source = """
    int main(void) {
        static char owner;
        pyroctx_initialize();
        pyroctx_begin_named(PYROCTX_REGION, "outer", NULL, &owner, NULL);
        const int unknown[] = {LATER_SPAN, LATER_INSTANT, 31, 32, 65535};
        for (int i = 0; i < 5; i++) {
            pyroctx_event event = {unknown[i], .name = label("later")};
            memset(event.later, 0xff, sizeof event.later);
            pyroctx_begin(at_edge(event), &owner);
            pyroctx_emit(at_edge(event));
            pyroctx_begin_named(unknown[i], "later", at_edge(event), &owner, NULL);
            pyroctx_push("inner"), pyroctx_pop();
            pyroctx_end_named(&owner, NULL), pyroctx_end(&owner);
            if (pyroctx_interest_in(unknown[i]))
                return 1;
        }
        pyroctx_end_named(&owner, NULL);
    }"""
    tool = build(job, headers["today"], PRINT_KINDS, "kinds.so")
    program = build(job, headers["later"], source, "program")
    done = job.command(program, tools=f"timer,memory,trace,{tool}")
    assert done.stdout.splitlines() == ["0 inner"] * 5 + ["0 outer"]
    assert job.calls() == {"outer": 1, "outer/inner": 5}
    assert "extra" not in done.stderr


def test_the_trace_stores_a_span_whose_kind_needs_more_bits_than_a_record_has(job, root, headers):
    """The trace's own source, built with a later table of kinds, gets each scan as such a span."""
    source = f"""
    #define pyroctx_tool_open open_trace
    #include "{root}/plugins/trace/trace.c"
    #undef pyroctx_tool_open
    static void end_as_later(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {{
        pyroctx_event later = {{0}};
        memcpy(&later, event, offsetof(pyroctx_event, later));
        later.kind = event->kind == PYROCTX_SCAN ? LATER_SPAN : event->kind;
        end(tool, &later, data);
    }}
    const char *pyroctx_tool_open(pyroctx_tool *tool) {{
        open_trace(tool);
        tool->abi = 2, tool->end = end_as_later;
        return tool->kinds & PYROCTX_BIT(LATER_SPAN) ? NULL : "it does not ask for the kind";
    }}"""
    store = root / "plugins/trace/store.c"
    tool = build(job, headers["later"], source, "later.so", store)
    program = "import pyroctx\nwith pyroctx.region('a'), pyroctx.kernel('k', kind='scan'): pass"
    job.run(program, tools=tool, PYROCTX_LATER_MAX_SIZE=10**6)
    events = json.loads(job.cli("export", "--format", "chrome", "-o", "-").stdout)["traceEvents"]
    spans = {(event["name"], event["cat"]) for event in events if event["ph"] == "X"}
    assert spans == {("a", "region"), ("k", "scan")}


def test_a_tool_of_a_later_header_is_refused(job, headers):
    fills_all = PRINT_KINDS.replace("return NULL;", "memset(tool->later, 0xff, 64); return NULL;")
    tool = build(job, headers["later"], fills_all, "later.so")
    done = job.run("import pyroctx", tools=tool, status=1)
    assert "tool 'later': it was built for version 99 of pyroctx.h" in done.stderr


def test_the_kinds_keep_their_released_numbers():
    constants = re.search(r"typedef enum {(.*?)PYROCTX_KINDS", RELEASED.read_text(), re.DOTALL)[1]
    released = [name.lower() for name in re.findall(r"^ +PYROCTX_(\w+),", constants, re.MULTILINE)]
    assert len(released) == 14
    assert list(kinds.NAMES[:14]) == released
