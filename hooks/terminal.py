"""Saying things on stderr, safely for the terminal and for the program."""

import contextlib
import sys


def printable(text: str) -> str:
    """The text with newlines, escape codes and the like spelt out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def write(text: str) -> None:
    """Write to stderr, unless the program has closed it."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


def warn(message: str) -> None:
    write("pyroctx: " + "\n".join(map(printable, message.split("\n"))) + "\n")
