"""Regular expressions as users write them for Python, translated for the C library's regcomp."""

import re
import warnings

_PIECE = re.compile(
    r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]])*\]|\(\?:?|(?:[*+?]|\{(?:\d+,?\d*|,\d*)\})[?+]?|.",
    re.DOTALL,
)
_TO_POSIX = {r"\d": "[0-9]", r"\D": "[^0-9]", r"\A": "^", r"\Z": "$", "(?:": "(", r"\t": "\t"}
# Escaped, these are anchors in C. Names of C++ templates are full of the first two.
_TO_POSIX |= {f"\\{sign}": sign for sign in "<>`'"}
_IN_SET = re.compile(r"\\.|\[:\w+:\]|.-[^\\]|.", re.DOTALL)
_CLASSES = {r"\d": "0-9", r"\w": "[:alnum:]_", r"\s": "[:space:]", r"\t": "\t"}
_ANY_CASE = "(?i)"  # filter.c knows it too


def _refuse(feature: str) -> ValueError:
    return ValueError(f"filters do not support {feature}")


def _set_to_posix(piece: str) -> str:
    """POSIX has no escapes between brackets: there, a sign is itself by its place."""
    opening = "[^" if piece.startswith("[^") else "["
    members = []
    for member in _IN_SET.findall(piece[len(opening) : -1]):
        if member[0] == "\\" and member not in _CLASSES:
            if member[1].isalnum():
                raise _refuse(f"{member} inside [ ]")
            member = member[1]
        members.append(_CLASSES.get(member, member))
    if "-" in members[1:-1] and r"\-" not in piece:
        raise _refuse(f"an escape at the end of a range, as in {piece}")
    members.sort(key=lambda member: {"]": -1, "[": 1, "^": 2, "-": 3}.get(member, 0))
    return opening + "".join(f"[.{each}.]" if each in "^-" else each for each in members) + "]"


def translate(pattern: str) -> str:
    """The bus matches in C, where Python cannot run. What would differ there is refused."""
    pieces = [_ANY_CASE] if pattern.startswith(_ANY_CASE) else []
    for piece in _PIECE.findall(pattern.removeprefix(_ANY_CASE)):
        if piece[0] == "[":
            piece = _set_to_posix(piece)
        elif piece in _TO_POSIX:
            piece = _TO_POSIX[piece]
        elif piece == "{":  # no repeat, as in the name of a lambda
            piece = r"\{"
        elif piece[0] in "*+?{":
            if piece[1:].endswith("+"):
                raise _refuse(f"possessive repeats, such as {piece}")
            # Only whether it matches counts, so a lazy repeat is as good as a greedy one.
            piece = piece[0] + piece[1:].removesuffix("?")
        elif piece == "(?":
            raise _refuse("lookaround, named or atomic groups, or any flag but a leading (?i)")
        elif piece[1:].isalnum() and piece[1] not in "wWsSbB":
            raise _refuse(f"the escape {piece}")
        pieces.append(piece)
    return "".join(pieces)


def check(text: str) -> None:
    """Raises ValueError with the cause."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of what [[ may mean in a later Python
            re.compile(re.sub(r"(?<=.)\[:\w+:\]", "a", text))
    except re.error as error:
        hint = "; for any text, write .* and not *" if text.startswith("*") else ""
        raise ValueError(f"it is no regular expression ({error}){hint}") from None
    translate(text)
