"""A package written against the first release's manual. It must never change.

It takes every argument of every hook, and has every sort of option, a native tool and an
instrumenter.
"""

import json

import pyroctx
from pyroctx.hooks import ConfigError, Native, Option, Run, Unavailable, echo
from pyroctx.instrument import Program


class Everything:
    """Writes down what it is given."""

    pyroctx_options = {
        "bins": Option(20, "a whole number"),
        "limit": Option(1.5, "a real number"),
        "loud": Option(False, "yes or no"),
        "title": Option("", "a text"),
        "mode": Option("fast", "a choice", choices=["fast", "absent", "wrong"]),
        "sizes": Option([], "parsed", parse=lambda text: [int(each) for each in text.split("x")]),
    }

    def pyroctx_check(self, options):
        if options["mode"] == "absent":
            raise Unavailable("it was told so")
        if options["mode"] == "wrong":
            raise ConfigError("it was told so")

    def _keep(self, hook, time_ns, thread_id, *arguments, elapsed_ns=None):
        self.events.append([hook, time_ns, thread_id, elapsed_ns, *arguments])

    @pyroctx.hookimpl
    def initialize(self, options, run: Run):
        self.events, self.about = [], [dict(options), run.rank, run.pid]

    @pyroctx.hookimpl
    def finalize(self, options, run):
        (run.folder / "events.json").write_text(json.dumps([self.about, self.events]))
        echo(f"finished {options['title']}")

    @pyroctx.hookimpl(tryfirst=True)
    def begin_region(self, name, time_ns, thread_id):
        self._keep("begin_region", time_ns, thread_id, name)

    @pyroctx.hookimpl(trylast=True)
    def end_region(self, name, time_ns, thread_id, elapsed_ns):
        self._keep("end_region", time_ns, thread_id, name, elapsed_ns=elapsed_ns)

    @pyroctx.hookimpl
    def begin_parallel(self, name, kind, device, kernel_id, time_ns, thread_id):
        self._keep("begin_parallel", time_ns, thread_id, name, kind, device)
        self.kernel_id = kernel_id

    @pyroctx.hookimpl
    def end_parallel(self, name, kind, device, kernel_id, time_ns, thread_id, elapsed_ns):
        assert kernel_id == self.kernel_id
        self._keep("end_parallel", time_ns, thread_id, name, kind, device, elapsed_ns=elapsed_ns)

    @pyroctx.hookimpl
    def start_range(self, name, range_id, time_ns, thread_id):
        self._keep("start_range", time_ns, thread_id, name, range_id)

    @pyroctx.hookimpl
    def stop_range(self, name, range_id, time_ns, thread_id, elapsed_ns):
        self._keep("stop_range", time_ns, thread_id, name, range_id, elapsed_ns=elapsed_ns)

    @pyroctx.hookimpl
    def begin_fence(self, name, device, time_ns, thread_id):
        self._keep("begin_fence", time_ns, thread_id, name, device)

    @pyroctx.hookimpl
    def end_fence(self, name, device, time_ns, thread_id, elapsed_ns):
        self._keep("end_fence", time_ns, thread_id, name, device, elapsed_ns=elapsed_ns)

    @pyroctx.hookimpl
    def begin_deep_copy(self, dst_name, dst_space, src_name, src_space, nbytes, time_ns, thread_id):
        copy = dst_name, dst_space, src_name, src_space, nbytes
        self._keep("begin_deep_copy", time_ns, thread_id, *copy)

    @pyroctx.hookimpl
    def end_deep_copy(
        self, dst_name, dst_space, src_name, src_space, nbytes, time_ns, thread_id, elapsed_ns
    ):
        copy = dst_name, dst_space, src_name, src_space, nbytes
        self._keep("end_deep_copy", time_ns, thread_id, *copy, elapsed_ns=elapsed_ns)

    @pyroctx.hookimpl
    def allocate(self, name, space, address, nbytes, time_ns, thread_id):
        self._keep("allocate", time_ns, thread_id, name, space, address, nbytes)

    @pyroctx.hookimpl
    def deallocate(self, name, space, address, nbytes, time_ns, thread_id):
        self._keep("deallocate", time_ns, thread_id, name, space, address, nbytes)

    @pyroctx.hookimpl
    def mark(self, name, time_ns, thread_id):
        self._keep("mark", time_ns, thread_id, name)

    @pyroctx.hookimpl
    def declare_metadata(self, key, value, time_ns, thread_id):
        self._keep("declare_metadata", time_ns, thread_id, key, value)

    @pyroctx.hookimpl
    def device_work(self, name, device, stream, nbytes, time_ns, thread_id, elapsed_ns):
        self._keep("device_work", time_ns, thread_id, name, device, stream, nbytes, elapsed_ns)


class Undeclared:
    """With no `pyroctx_options`, it gets its variables as text. One has a later filter's name."""

    @pyroctx.hookimpl
    def initialize(self, options):
        echo(f"options {sorted(options.items())}")

    @pyroctx.hookimpl
    def end_region(self, name):
        echo(f"ended {name}")


class InC:
    pyroctx_options = {"library": Option("", "its path")}

    def pyroctx_native(self, options):
        return Native(options["library"], {"step": 2, "loud": True})


def instrument(program: Program):
    def watch(colorsys):
        program.watch(colorsys.rgb_to_hsv, "hsv", after=lambda: print("after"))
        program.watch(colorsys.rgb_to_hls, before=lambda red, green: f"hls {red} {green}")
        program.replace(colorsys, "ONE_THIRD", "replaced")

    program.when_imported("colorsys", watch)
    program.at_stop(lambda: print("stopped"))
