"""The hook arguments that say where an event belongs: path, span_id and parent_id."""

import asyncio
import ctypes
import json

import pyroctx
from pyroctx import hookimpl, kernel, region

TREE = """
    import json, pyroctx

    class Tree:
        names, lines = {None: None}, []

        @pyroctx.hookimpl
        def begin_region(self, name, path, span_id, parent_id):
            assert span_id not in self.names
            self.names[span_id] = name
            self.lines.append(["+", path, self.names[parent_id]])

        @pyroctx.hookimpl
        def end_region(self, name, path, span_id, parent_id):
            assert self.names[span_id] == name
            self.lines.append(["-", path, self.names[parent_id]])

        @pyroctx.hookimpl
        def mark(self, path, parent_id):
            self.lines.append(["!", path, self.names[parent_id]])

        @pyroctx.hookimpl
        def finalize(self):
            with open("tree.json", "w") as file:
                json.dump(self.lines, file)
"""
MARKS = """
    #include <pyroctx.h>
    void marks(void) {
        pyroctx_mark("top");
        pyroctx_push("a");
        pyroctx_push("hidden");
        pyroctx_push("b");
        pyroctx_mark("inside");
        pyroctx_pop();
        pyroctx_pop();
        pyroctx_pop();
    }
    int main(void) {
        pyroctx_initialize();
        marks();
    }
"""
EXPECTED = [
    ["!", [], None],
    ["+", ["a"], None],
    ["+", ["a", "b"], "a"],
    ["!", ["a", "b"], "b"],
    ["-", ["a", "b"], "a"],
    ["-", ["a"], None],
]


def test_python_a_c_library_and_a_c_program_give_the_same_tree(job):
    """The timer hears `hidden`, and yet it is in no path of the tool that excludes it."""
    job.write("tree.py", TREE)
    source = job.write("marks.c", MARKS)
    chosen = {"tools": "timer,tree.py", "PYROCTX_TREE_EXCLUDE": "hidden", "PYROCTX_STRICT": 1}
    in_python = """
        from pyroctx import mark, region
        mark("top")
        with region("a"), region("hidden"), region("b"): mark("inside")
    """
    library = job.compile(source, "marks.so")
    for run in (
        lambda: job.run(in_python, **chosen),
        lambda: job.run(f"import ctypes, pyroctx; ctypes.CDLL('{library}').marks()", **chosen),
        lambda: job.command(job.compile(source, "marks"), **chosen),
    ):
        run()
        file = job.folder / "tree.json"
        assert json.loads(file.read_text()) == EXPECTED
        file.unlink()


def test_every_hook_gives_its_path(heard):
    with region("a"):
        pyroctx.allocate("block", 64, 8)
        pyroctx.range_stop(pyroctx.range_start("range"))
        with kernel("k"):
            pyroctx.mark("m")
    pyroctx.deallocate("block", 64, 8)
    assert {hook: arguments["path"] for hook, arguments in heard.events} == {
        **dict.fromkeys(["begin_region", "end_region", "allocate", "deallocate"], ("a",)),
        **dict.fromkeys(["start_range", "stop_range"], ("range",)),
        **dict.fromkeys(["begin_parallel", "end_parallel", "mark"], ("a", "k")),
    }


def test_a_parent_is_a_span_that_the_tool_heard():
    class Regions:
        def __init__(self):
            self.ids = {}

        @hookimpl
        def begin_region(self, name, span_id, parent_id):
            self.ids[name] = span_id, parent_id

    with pyroctx.session("timer"), region("earlier"), pyroctx.session(tool := Regions()):
        with region("a"), kernel("not hooked"), region("b"):
            pass
    assert tool.ids["a"][1] is None and tool.ids["b"][1] == tool.ids["a"][0]


def test_tasks_that_share_a_region_have_their_own_ids(heard):
    shared = region("request")

    async def handle(number):
        with shared:
            await asyncio.sleep(0)
            with region(str(number)):
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(handle, range(3)))

    asyncio.run(main())
    begins = [arguments for hook, arguments in heard.events if hook == "begin_region"]
    requests, inner = begins[:3], begins[3:]
    assert [each["parent_id"] for each in inner] == [each["span_id"] for each in requests]
    assert len({each["span_id"] for each in begins}) == 6


def test_queued_events_keep_their_order_as_the_queue_starts_over(job, heard):
    source = """
        #include <pyroctx.h>
        #include <stdio.h>
        void burst(int first, int count) {
            char name[16];
            for (int i = first; i < first + count; i++) {
                snprintf(name, sizeof name, "%d", i % 100);
                pyroctx_mark(name);
            }
        }
    """
    library = ctypes.CDLL(job.compile(job.write("burst.c", source), "burst.so"))
    sent = 0
    for count in (1, 4000, 7, 9000, 1000, 1000, 1000, 3):
        library.burst(sent, count)
        sent += count
    pyroctx.mark("last")
    assert heard.stream() == [*(f"!{n % 100}" for n in range(sent)), "!last"]
