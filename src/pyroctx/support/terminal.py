"""Writing to stderr with no harm to the terminal or to the program."""

import os
import sys

# What `str.isprintable` refuses, though it is part of ordinary writing.
_WRITING = (
    r"([\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]"  # spaces of other widths
    r"|(?<=[^\0-\x7f])[\u200c\u200d](?=[^\0-\x7f])"  # joiners, in emoji and in Persian or Hindi
    r"|\U0001f3f4[\U000e0030-\U000e007a]{3,7}\U000e007f"  # flags such as Scotland's
    r"|[\U0001f300-\U0001faff])"  # emoji that are newer than this Python
)


def printable(text: str) -> str:
    """The text with newlines, escape codes and the like spelt out."""
    if text.isprintable():
        return text
    if text.isascii():  # then nothing is imported, as a warning from a mark needs
        return _spelt_out(text)
    import re

    parts = re.split(_WRITING, text)
    return "".join(part if at % 2 else _spelt_out(part) for at, part in enumerate(parts))


def _spelt_out(text: str) -> str:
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

    if not hasattr(select, "poll") or sys.platform == "darwin":  # macOS cannot poll a terminal
        sys.stderr.write(text)
        sys.stderr.flush()
        return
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
