"""Saying things on stderr, safely for the terminal and for the program."""

import os
import sys


def printable(text: str) -> str:
    """The text with newlines, escape codes and the like spelt out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def width(descriptor: int, default: int) -> int:
    """`COLUMNS`, or that of the terminal. shutil's function can ask only that of stdout."""
    if (given := os.environ.get("COLUMNS", "").strip()).isdecimal() and int(given):
        return int(given)
    try:
        return os.get_terminal_size(descriptor).columns or default
    except OSError:
        return default


def _write_past_the_buffer(text: str) -> None:
    """What a failed write leaves in the buffer would turn the program's exit status into 120."""
    import select

    descriptor = sys.stderr.fileno()
    poll = select.poll()
    poll.register(descriptor, 0)
    if poll.poll(0):  # closed, or a pipe that nobody reads: SIGPIPE might kill the program
        return
    sys.stderr.flush()
    data = text.encode(sys.stderr.encoding, "backslashreplace")
    while data:
        data = data[os.write(descriptor, data) :]


def write(text: str) -> None:
    try:
        if sys.stderr is sys.__stderr__:
            _write_past_the_buffer(text)
        else:
            sys.stderr.write(text)
    except (AttributeError, OSError, ValueError, RuntimeError):
        return  # the program has closed it, or is in the middle of writing to it


def warn(message: str) -> None:
    write("pyroctx: " + "\n".join(map(printable, message.split("\n"))) + "\n")
