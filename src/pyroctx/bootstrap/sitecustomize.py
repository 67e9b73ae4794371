"""`pyroctx run` puts this folder on PYTHONPATH, so that every Python below it starts the tools.

Any Python may run this, from 2.7 on, so it has no annotations and no f-strings. It leaves as
little behind as it can.
"""
# ruff: noqa: UP031, UP036

import os
import sys


def _run_the_real_one():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if not str(error).rstrip("'").endswith(__name__):
            raise
    finally:
        sys.modules.setdefault(__name__, ours)  # the import that is running us looks it up


def _program_folder():
    # type: () -> str
    """What Python is about to put first on sys.path."""
    if sys.argv[0] in ("", "-", "-c", "-m"):
        return os.getcwd()
    script = os.path.realpath(sys.argv[0])
    return script if os.path.isdir(script) else os.path.dirname(script)


def _say(cause):
    # type: (object) -> None
    sys.stderr.write("pyroctx: %s runs without tools: %s\n" % (sys.executable, cause))


def _start():
    # type: () -> None
    # It is no part of the program, and outlives it.
    if "resource_tracker import main" in " ".join(getattr(sys, "orig_argv", ())[-1:]):
        return
    folder, before = _program_folder(), set(sys.modules)
    sys.path.append(folder)  # for a tool that lies beside the script
    try:
        __import__("pyroctx")
    except Exception as error:
        _say(error)
    finally:
        sys.path.reverse()
        sys.path.remove(folder)
        sys.path.reverse()
    # The program's own token.py or random.py must win over the one that we happened to import.
    for name in set(sys.modules) - before:
        top = os.path.join(folder, name.partition(".")[0])
        file = getattr(sys.modules[name], "__file__", None)
        shadowed = os.path.isfile(top + ".py") or os.path.isfile(top + "/__init__.py")
        if shadowed and file and not file.startswith(top) and not name.startswith("pyroctx"):
            del sys.modules[name]


if sys.version_info[:2] < (3, 11):
    _say("it is Python %d.%d, and pyroctx needs 3.11 or later." % sys.version_info[:2])
    _run_the_real_one()
else:
    try:
        _run_the_real_one()
    finally:
        _start()
