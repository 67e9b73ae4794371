"""`pyroctx run` puts this folder on PYTHONPATH, so that every Python below it starts the tools.

Any Python may run this, so it must parse in all, and it leaves as little behind as it can.
"""

import os
import sys


def _run_the_real_one() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)  # the import that is running us looks it up


def _program_folder() -> str:
    """What Python is about to put first on sys.path."""
    if sys.argv[0] in ("", "-", "-c", "-m"):
        return os.getcwd()
    script = os.path.realpath(sys.argv[0])
    return script if os.path.isdir(script) else os.path.dirname(script)


def _start() -> None:
    # It is no part of the program, and outlives it.
    if "resource_tracker import main" in " ".join(getattr(sys, "orig_argv", ())[-1:]):
        return
    folder, before = _program_folder(), set(sys.modules)
    sys.path.append(folder)  # for a tool that lies beside the script
    try:
        __import__("pyroctx")
    except Exception as error:
        sys.stderr.write(f"pyroctx: {sys.executable} runs without tools: {error}\n")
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


try:
    _run_the_real_one()
finally:
    _start()
