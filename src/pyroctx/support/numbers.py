"""Numbers as people type them."""

import math


def parse(text: str) -> float:
    """A finite number, with a decimal point or a decimal comma. Raises ValueError."""
    number = float(text.replace(",", "."))
    if not math.isfinite(number):
        raise ValueError(f"{text!r} is no finite number")
    return number
