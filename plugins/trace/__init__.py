"""Declares the tool `trace`. trace.c records, and reader.py reads its files for exports."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyroctx.hooks import Native, Option

_SMALLEST, _LARGEST = 64_000, 10**12


def _parse_size(text: str) -> int:
    found = re.fullmatch(r"(\d+\.?\d*(?:e\d\d?)?|\.\d+) *(?:([kmgt])(i?))?b?", text.lower())
    if not found:
        raise ValueError("use a size such as 500MB or 2GiB")
    number, prefix, binary = found.groups()
    size = float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    if not _SMALLEST <= size <= _LARGEST:
        raise ValueError("use a size from 64kB to 1TB, such as 500MB")
    return int(size)


class Trace:
    """Every event with its time, for the timelines of `pyroctx export`."""

    pyroctx_companions = ("jax",)
    pyroctx_options = {
        "max_size": Option(
            256_000_000,
            "the size of each process's file, such as 2GB, at which the oldest events are dropped",
            parse=_parse_size,
        )
    }

    def pyroctx_native(self, options: Mapping[str, Any]) -> Native:
        return Native(Path(__file__).with_name("libtrace.so"), options)
