"""What a run records of its program, for `pyroctx runs` and `pyroctx scaling`.

Arguments and all other variables are left out, since they can hold secrets.
"""

import functools
import os
import sys

from pyroctx.support import entry_points

_THREAD_SETTINGS = (
    *("OMP_NUM_THREADS", "KOKKOS_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("BLIS_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_PROC_BIND", "OMP_PLACES"),
)
_LIBRARIES = ("numpy", "scipy", "torch", "jax", "tensorflow", "cupy", "numba", "triton", "mpi4py")
_MAX_LENGTH = 200  # characters


def _python_program() -> str:
    """The script or the module, from Python's own options. The program may change `sys.argv`."""
    words = iter(sys.orig_argv[1:])
    for word in words:
        if word in ("-", "--") or not word.startswith("-"):
            script = next(words, "-") if word == "--" else word
            return "python" if script == "-" else os.path.basename(os.path.normpath(script))
        if word == "--check-hash-based-pycs":
            next(words, "")
        # Flags may be joined, as in -umtimeit. These four take a value.
        elif at := next((at for at, flag in enumerate(word) if flag in "cmWX"), 0):
            value = word[at + 1 :] or next(words, "")
            if word[at] in "cm":
                return value if word[at] == "m" else "python"
    return "python"


@functools.cache
def _installed_versions() -> dict[str, str]:
    """Read from the names of the dist-info folders, since nothing is imported yet."""
    found: dict[str, str] = {}
    for folder in sys.path:
        if folder and os.access(f"{folder}/.", os.R_OK):
            for entry in os.listdir(str(folder)):
                if entry.endswith(".dist-info") and entry.startswith(_LIBRARIES):
                    name, _, version = entry.removesuffix(".dist-info").partition("-")
                    name = name.partition("_cuda")[0].partition("_rocm")[0]  # as CuPy's wheels are
                    if name in _LIBRARIES:
                        found.setdefault(name, version)
    return dict(sorted(found.items()))


def of_process(program: int | None, rank: int) -> dict[str, object]:
    """The facts of this process or, in a C program's helper, of the process `program`.

    Only rank 0 looks for libraries, which spares a shared file system.
    """
    ours = (point.origin for group in entry_points._own().values() for point in group.values())
    versions = {"pyroctx": next(ours, "").removeprefix("pyroctx ")}
    try:
        cpus = len(os.sched_getaffinity(program or 0))
        if program:
            name = os.path.basename(os.readlink(f"/proc/{program}/exe"))
        else:
            name = _python_program()
            is_free_threaded = "t" in sys.abiflags
            versions["python"] = sys.version.partition(" ")[0] + "t" * is_free_threaded
            versions |= {} if rank else _installed_versions()
    except OSError:  # a sandbox forbids one of these, which must not stop the job
        return {}
    threads = {
        key: value[:_MAX_LENGTH] for key in _THREAD_SETTINGS if (value := os.environ.get(key))
    }
    return {"program": name[:_MAX_LENGTH], "cpus": cpus, "threads": threads, "versions": versions}
