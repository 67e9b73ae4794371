"""pyroctx_marks.h: how a binary that links nothing finds pyroctx, and what it does without."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import pyroctx

INCLUDE = Path(pyroctx.get_include())
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wundef", "-pedantic", "-Werror"]
LIBRARY = """
    #include <pyroctx_marks.h>
    int work(void) { int level = pyroctx_push("work"); pyroctx_pop(); return level; }
    int around(void (*callback)(void)) {
        uint64_t range = pyroctx_start("unseen range");
        pyroctx_push("unseen");
        callback();
        work();
        int level = pyroctx_pop();
        pyroctx_stop(range);
        return level;
    }
"""
PROGRAM = "int work(void); int main(void) { return work() + 10; }"
ABSENT, PRESENT = 9, 10  # that program's exit status


def build(job, source, output, *flags, compiler="cc"):
    """Unlike `job.compile`, with no library of ours."""
    file = job.write(f"{output}.{'cpp' if '++' in compiler else 'c'}", source)
    shared = ["-shared", "-fPIC"] if output.endswith(".so") else []
    job.command(compiler, "-O2", *shared, file, "-o", output, *flags, f"-I{INCLUDE}")
    return job.folder / output


def is_quiet(done):
    return not re.search("extra|unclosed|no tool", done.stderr)


@pytest.mark.parametrize("order", ["import, load", "load, import", "load, mark, import"])
def test_python_may_import_pyroctx_at_any_time(job, order):
    build(job, LIBRARY, "one.so")
    shutil.copy(job.folder / "one.so", job.folder / "two.so")
    steps = {
        "import": "import pyroctx",
        "load": "both = [ctypes.CDLL(f'./{name}.so', os.RTLD_LOCAL) for name in ('one', 'two')]",
        "mark": "assert both[0].work() == -1",
    }
    lines = ["import ctypes, os", *(steps[step] for step in order.split(", "))]
    lines += ["with pyroctx.region('python'):"]
    lines += ["    print([each.work() for each in both])"]
    assert job.run("\n".join(lines), tools="timer").stdout == "[1, 1]\n"
    assert job.calls() == {"python": 1, "python/work": 2}


def test_a_pop_whose_push_came_before_pyroctx_closes_nothing(job):
    source = """
        import ctypes
        @ctypes.CFUNCTYPE(None)
        def callback():
            import pyroctx
            pyroctx.range_push("python")
        print(ctypes.CDLL("./marks.so").around(callback))
        import pyroctx
        print(pyroctx.range_pop())
    """
    build(job, LIBRARY, "marks.so")
    done = job.run(source, tools="timer")
    assert (done.stdout, is_quiet(done)) == ("-1\n0\n", True)
    assert job.calls() == {"python": 1, "python/work": 1}


def test_pyroctx_may_come_while_threads_mark(job):
    source = """
        #include <pthread.h>
        #include <pyroctx_marks.h>
        #include <unistd.h>
        static void *spin(void *nothing) {
            for (int heard = 0; heard < 100;) {
                pyroctx_push("outer"), usleep(100);
                heard += pyroctx_enabled();
                pyroctx_push("inner"), pyroctx_pop(), pyroctx_pop();
            }
            return pyroctx_push("last") || pyroctx_pop() ? "unbalanced" : nothing;
        }
        static pthread_t threads[4];
        void begin(void) { for (int i = 0; i < 4; i++) pthread_create(threads + i, 0, spin, 0); }
        int end(void) {
            void *fault = 0;
            for (int i = 0; i < 4 && !fault; i++) pthread_join(threads[i], &fault);
            return fault != 0;
        }
    """
    build(job, source, "spin.so", "-pthread")
    main = (
        "import ctypes; it = ctypes.CDLL('./spin.so'); it.begin(); import pyroctx; exit(it.end())"
    )
    assert is_quiet(job.run(main, tools="timer"))
    assert job.calls()["last"] == 4 and job.calls()["outer/inner"] >= 4 * 99


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("cc", "-std=c99 -flto -fdata-sections -Wl,--gc-sections,--version-script=exports -s"),
        ("clang", "-std=c99 -fvisibility=protected -fdata-sections -Wl,--gc-sections"),
    ],
)
def test_it_is_found_in_a_library_of_two_files_that_was_made_for_a_wheel(job, compiler, flags):
    job.write("exports", "{ global: work; local: *; };")
    other = job.write("other.c", "#include <pyroctx_marks.h>\n")
    library = build(job, LIBRARY, "marks.so", other, *STRICT, *flags.split(), compiler=compiler)
    job.command("patchelf", "--set-rpath", "/long" * 999, "--set-soname", "renamed.so", library)
    job.run("import ctypes; it = ctypes.CDLL('./marks.so'); import pyroctx; exit(it.work())")


def test_a_program_needs_no_rebuild_under_pyroctx_run(job):
    program = build(job, PROGRAM, "program", build(job, LIBRARY, "marks.so"))
    alone = job.command(program, status=ABSENT)
    assert (alone.stderr, job.output.exists()) == ("", False)
    job.command("env", "_PYROCTX_LIBRARY=/no/such/library.so", program, status=ABSENT)

    done = job.cli("run", "--", "sh", "-c", f"{program}; {program}", status=PRESENT)
    assert done.stderr.startswith("pyroctx: 2 processes") and is_quiet(done)
    assert job.calls() == {"work": 2}

    job.write("plain.py", "import ctypes\ndef main(): ctypes.CDLL('./marks.so').work()\nmain()")
    job.cli("run", "plain.py")
    assert job.calls() == {"__main__.main": 1, "__main__.main/work": 1}


def test_the_helper_is_not_told_to_load_the_bus(job):
    """A preloaded library with marks would otherwise start a helper for each helper."""
    script = f'#!/bin/sh\necho "got [$_PYROCTX_LIBRARY]"\nexec {sys.executable} "$@"'
    job.write("python", script).chmod(0o755)
    program = build(job, PROGRAM, "program", build(job, LIBRARY, "marks.so"))
    done = job.cli("run", "--", program, status=PRESENT, PYROCTX_PYTHON="./python")
    assert done.stderr.startswith("got []\npyroctx: 1 process")


def test_tools_finish_before_their_cpp_destructors_run(job):
    source = """
        #include <cstdio>
        static struct Last { ~Last() { puts("destroyed"); } } last;
        extern "C" void kokkosp_push_profile_region(const char *) {}
        extern "C" void kokkosp_finalize_library() { puts("finished"); }
    """
    tool = build(job, source, "tool.so", compiler="c++")
    program = build(job, PROGRAM, "program", build(job, LIBRARY, "marks.so"))
    done = job.cli("run", "--tools", tool, "--", program, status=PRESENT)
    assert done.stdout == "finished\ndestroyed\n"


def test_errno_and_dlerror_are_left_alone(job):
    source = """
        #include <dlfcn.h>
        #include <pyroctx_marks.h>
        #include <string.h>
        int main(void) {
            if (errno || dlerror() || dlopen("./missing.so", RTLD_NOW)) return 1;
            errno = EDOM;
            pyroctx_push("a"), pyroctx_mark("b"), pyroctx_count("c", 1);
            pyroctx_stop(pyroctx_start("d")), pyroctx_declare_metadata("e", "f");
            pyroctx_pause(), pyroctx_resume(), pyroctx_pop();
            if (errno != EDOM) return 2;
            const char *error = dlerror();
            return error && strstr(error, "missing.so") ? 0 : 3;
        }
    """
    spoils = """
        #include <errno.h>
        #include <pyroctx.h>
        static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) { return errno = 1; }
        static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t d) { errno = 1; }
        static void mark(pyroctx_tool *tool, const pyroctx_event *event) { errno = 1; }
        const char *pyroctx_tool_open(pyroctx_tool *tool) {
            *tool = (pyroctx_tool){PYROCTX_ABI, ~0u, .begin = begin, .end = end, .mark = mark};
            return NULL;
        }
    """
    program = build(job, source, "program", "-ldl")
    job.command(program)
    job.command("env", "_PYROCTX_LIBRARY=/no/such/library.so", program)
    tool = job.compile(job.write("spoils.c", spoils), "spoils.so")
    job.cli("run", "--tools", f"timer,trace,{tool}", "--", program)
    assert job.calls() == {"a": 1, "d": 1}


def test_a_setgid_program_and_a_static_one_load_nothing(job):
    source = LIBRARY + "int main(void) { return work() + 10; }"
    job.cli("run", "--", build(job, source, "static", "-static"), status=ABSENT)

    source = """
        #include <pyroctx_marks.h>
        #include <sys/auxv.h>
        int main(void) { return getauxval(AT_SECURE) ? 0 : 7; }
    """
    program = build(job, source, "program")
    loud = '#include <stdio.h>\n__attribute__((constructor)) void say(void) { puts("loaded"); }'
    command = ["env", f"_PYROCTX_LIBRARY={build(job, loud, 'loud.so')}", program]
    assert job.command(*command, status=None).stdout == "loaded\n"
    others = [group for group in os.getgroups() if group != os.getgid()]
    if others or os.getuid() == 0:
        os.chown(program, -1, others[0] if others else 65534)
        program.chmod(0o2750)
    done = job.command(*command, status=None)
    if done.returncode == 7:
        pytest.skip("this machine lets us make no setgid program")
    assert (done.returncode, done.stdout) == (0, "")


def test_a_later_header_works(job):
    """It has one more field in the slot, and one more function that this bus lacks."""
    text = (INCLUDE / "pyroctx_marks.h").read_text()
    for end, added in ("} pyroctx_slot_;", "long later[9];"), ("} pyroctx_functions_;", "void *x;"):
        assert text.count(end) == 1
        text = text.replace(end, added + end)
    job.write("later/pyroctx_marks.h", text)
    has_more = (
        "int more(void) { return pyroctx_slot_1_.functions->size >= sizeof(pyroctx_functions_); }"
    )
    library = build(job, LIBRARY + has_more, "early.so", "-Ilater")
    shutil.copy(library, job.folder / "late.so")
    source = """
        import ctypes
        early = ctypes.CDLL("./early.so")
        import pyroctx
        print([(each.work(), each.more()) for each in (early, ctypes.CDLL("./late.so"))])
    """
    assert job.run(source, tools="timer").stdout == "[(0, 0), (0, 0)]\n"
    assert job.calls() == {"work": 2}


def test_what_released_binaries_rely_on_never_changes(job):
    """A binary of the first pyroctx_marks.h, written out without the header."""
    source = """
        #include <dlfcn.h>
        #include <stdint.h>
        #include <stdlib.h>
        static struct { uint64_t tag; void *self; void **volatile functions; uint64_t has_looked; }
            slot = {0x31786f7250f9c3a5u, &slot};
        __attribute__((used, section(".note.pyroctx"), aligned(4)))
        static const struct { uint32_t sizes[3]; char name[8]; } note = {{8, 0, 1}, "pyroctx"};
        #define CALL(place, result, ...) ((result(*)(__VA_ARGS__))slot.functions[place])
        int main(void) {
            void *bus = dlopen(getenv("_PYROCTX_LIBRARY"), RTLD_NOW);
            if (!slot.functions) return 1;
            ((void (*)(void *))dlsym(bus, "pyroctx_fill_slot_"))(&slot);
            CALL(1, int, char *)("region");
            CALL(4, void, uint64_t)(CALL(3, uint64_t, char *)("range"));
            CALL(5, void, char *)("instant");
            CALL(6, void, char *, double)("n", 2);
            CALL(7, void, char *, char *)("key", "value");
            CALL(8, void, void)();
            if (CALL(10, _Bool, void)()) return 2;
            CALL(9, void, void)();
            return CALL(2, int, void)() || !CALL(10, _Bool, void)();
        }
    """
    done = job.cli("run", "--tools", "timer,logger", "--", build(job, source, "program", "-ldl"))
    assert "mark 'instant'" in done.stderr and is_quiet(done)
    assert job.calls() == {"region": 1, "range": 1}
    assert (job.rows()["region"]["count.n"], job.report()["metadata"]["key"]) == (2, "value")


@pytest.mark.parametrize("headers", [("pyroctx", "pyroctx_marks"), ("pyroctx_marks", "pyroctx")])
def test_both_headers_in_one_file(job, headers):
    source = "".join(f"#include <{name}.h>\n" for name in headers)
    source += 'int main() { pyroctx_initialize(); pyroctx::region guard("a"); }'
    program = job.compile(job.write("both.cpp", source), "both", *STRICT, compiler="c++")
    assert is_quiet(job.command(program, tools="timer"))
    assert job.calls() == {"a": 1}


@pytest.mark.parametrize(
    "flags",
    [
        "-DPYROCTX_DISABLE",
        # As on macOS and Windows. The header needs only errno.h of the system's own.
        "--target=arm64-apple-macos11 -nostdlibinc -Istubs",
        "--target=x86_64-pc-windows-msvc -nostdlibinc -Istubs",
    ],
)
def test_marks_compile_to_nothing(job, flags):
    job.write("stubs/errno.h", "")
    assembly = build(job, LIBRARY, "out.s", "-S", *STRICT, *flags.split(), compiler="clang")
    assert "around" in assembly.read_text() and "pyroctx" not in assembly.read_text()
