"""Where the C side of this installation is, for programs that have no Python in them."""

import contextlib
import os
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1]
BUS = FOLDER / "libpyroctx.so"


def leave_link_to_python() -> None:
    """The bus finds its environment's Python from its own path, unless it lies outside it."""
    link = FOLDER / ".python"
    if FOLDER.is_relative_to(Path(sys.prefix).resolve()):
        return
    with contextlib.suppress(OSError):  # a read-only folder; the bus then searches PATH
        if not link.is_symlink() or os.readlink(link) != sys.executable:
            fresh = link.with_name(f".python.{os.getpid()}")  # ranks may do this at once
            fresh.symlink_to(sys.executable)
            fresh.replace(link)
