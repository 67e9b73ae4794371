"""Tools and reports from inside a program: for notebooks, tests and analysis.

`import pyroctx` loads this module. It stands outside runtime/, since each folder slows that import.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Literal, Self

    from pyroctx.hooks.loading.toolset import Toolset
    from pyroctx.reports.model import Report
    from pyroctx.reports.read.runs import Files
    from pyroctx.runtime.spawned import SharedSession


def report(
    folder: str | os.PathLike[str] | None = None,
    *,
    flat: bool = False,
    sort: str | None = None,
    filter: str | None = None,
    top: int | None = None,
    per: 'Literal["rank", "process", "thread"] | None' = None,
    ranks: "int | str | Iterable[int] | None" = None,
    kind: "str | Iterable[str] | None" = None,
    bottom_up: bool = False,
    fold: bool = False,
    since: "Report | None" = None,
) -> "Report":
    """The rows of a run's folder, or of the newest run in an output folder, as a list of dicts.

    With no folder, it is the run of `since`, or of this process if PYROCTX_TOOLS_LIBS records one.

    flat: one row for each name, whoever called it.
    sort: a column, largest first, or "path".
    filter: a regular expression, sought in the path joined with slashes. Ancestors stay.
    top: keep this many rows.
    per: rows for each rank, process or thread, and not merged.
    ranks: read only these, as in `[0, 4]` or "0,4-7".
    kind: only rows of these kinds, as in "for,reduce". Ancestors stay.
    bottom_up: one row for each name, by self time, with its callers beneath it.
    fold: names that differ only in a number, as `layers.0` and `layers.1`, count as one.
    since: an earlier report of the same run. Only what happened after it counts.

    Raises FileNotFoundError if no run can be read there, and ValueError for a wrong view.
    """
    from pyroctx.reports import load, views
    from pyroctx.reports.read import runs

    view = views.View.of(flat, sort, filter, top, per, ranks, kind, bottom_up, fold)
    if folder is None:
        folder = getattr(since, "folder", None)
        # The newest run may be another job's.
        for toolset in _running():
            own, recorded = toolset.place.local or toolset.place.folder, toolset.recorded()
            if recorded.files and not toolset.place.is_session and folder in (None, own):
                return load.from_files(own, runs.files_of(own, recorded.images), view, since=since)
    return load.from_folder(folder, view, since)


def _running() -> "Iterable[Toolset]":
    from pyroctx.hooks import build

    if build.IS_PURE:
        return ()
    from pyroctx.hooks.loading.toolset import running

    return running()


class session:
    """Run tools inside a `with` block, beside those that PYROCTX_TOOLS_LIBS chose.

    Each tool is an entry as in that variable, a class or an object; the default is "timer".
    Their files go into a new run under PYROCTX_OUTPUT_DIR if that is set, and otherwise into a
    temporary folder that lasts as long as this object.
    """

    def __init__(self, *tools: object) -> None:
        self._choices = tools or ("timer",)
        self._toolset: Toolset | None = None
        self._shared: SharedSession | None = None
        self._is_running = self._has_run = False
        self._files: Files | None = None  # once the block has ended

    def __enter__(self) -> "Self":
        from pyroctx.hooks import build

        if self._is_running:
            raise RuntimeError("this session is running already")
        if not build.IS_PURE:
            self._start()
        elif build.asks_for_a_tool(self._choices):
            build.warn_of_no_tools()
        self._is_running = self._has_run = True
        return self

    def _start(self) -> None:
        from pyroctx.runtime import job, process, spawned
        from pyroctx.support import terminal

        output, moved = self._output()
        place = job.new_place(output)
        place.is_session = True
        toolset = process.prepare(self._choices, "session", place)
        toolset.start()
        self._toolset, self._files = toolset, None
        self._shared = spawned.SharedSession(self._choices, toolset)
        if moved and toolset.recorded().files:
            terminal.warn(moved)

    def __exit__(self, *exception: object) -> None:
        self._is_running = False
        if not self._toolset:
            return
        from pyroctx.runtime import process, spawned

        shared, self._shared = self._shared, None
        if shared:
            shared.close()
        if recorded := self._toolset.finish():
            self._files = spawned.files_at_end(self._toolset.place.folder, recorded)
            process.warn_of_faults(recorded)
            process.warn_of_children(self._toolset.place, recorded)

    def _output(self) -> tuple[str, str]:
        """The folder, and a warning if it is not the one that was asked for."""
        import secrets
        import tempfile
        import weakref

        from pyroctx.runtime import job
        from pyroctx.support import variables

        if variables.get(variables.OUTPUT):
            return job.writable(job.output_folder())
        folder = os.path.join(tempfile.gettempdir(), f"pyroctx-{secrets.token_hex(8)}")
        weakref.finalize(self, _remove, folder, os.getpid())
        return folder, ""

    def report(
        self,
        *,
        flat: bool = False,
        sort: str | None = None,
        filter: str | None = None,
        top: int | None = None,
        per: 'Literal["rank", "process", "thread"] | None' = None,
        ranks: "int | str | Iterable[int] | None" = None,
        kind: "str | Iterable[str] | None" = None,
        bottom_up: bool = False,
        fold: bool = False,
        since: "Report | None" = None,
    ) -> "Report":
        """What the tools have recorded, inside the block or after it. Printed, it is the table.

        The arguments are those of `pyroctx.report`.
        """
        from pyroctx.reports import load, views
        from pyroctx.reports.read import runs

        if not self._has_run:
            raise RuntimeError("this session has not run: use it in a `with` statement")
        folder, files = "", runs.Files()  # all that the pure build records
        if self._toolset:
            folder = self._toolset.place.folder
            files = self._files or runs.files_of(folder, self._toolset.recorded().images)
        view = views.View.of(flat, sort, filter, top, per, ranks, kind, bottom_up, fold)
        return load.from_files(folder, files, view, since=since)


def _remove(folder: str, pid: int) -> None:
    import shutil

    if pid == os.getpid():  # a forked child's exit must not take the parent's data
        shutil.rmtree(folder, ignore_errors=True)
