"""Numbers as people type them."""

import math
import re


def parse(text: str, infinite: bool = False) -> float:
    """With a decimal point or a decimal comma. Raises ValueError, for "inf" unless `infinite`."""
    number = float(text.replace(",", "."))
    if math.isnan(number) or (math.isinf(number) and not infinite):
        raise ValueError(f"{text!r} is no finite number")
    return number


def parse_whole(text: str) -> int:
    """With or without thousands separators, as in 10,000. Raises ValueError."""
    return int(re.sub(r"(?<=\d)[,_ ](?=\d{3}\b)", "", text))
