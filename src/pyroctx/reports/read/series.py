"""Finding many runs at once, and choosing among them."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from pyroctx.hooks import ConfigError
from pyroctx.reports import notes
from pyroctx.reports.read import runs
from pyroctx.reports.read.facts import Facts, Value
from pyroctx.runtime import job
from pyroctx.support.variables import suggestion


def find(given: Iterable[str | Path]) -> list[Path]:
    """Each run once. An output folder stands for all the runs in it. Raises NoRun."""
    found: dict[Path, Path] = {}
    for each in given:
        newest, folder = runs.find_run(each), Path(each).expanduser()
        for run in [folder] if newest == folder else sorted(folder.iterdir()):
            if runs.files_of(run):
                found.setdefault(run.resolve(), run)
    return list(found.values())


def key_in(given: str, facts: Sequence[Facts], option: str) -> str:
    """The key of `Facts.by_key` that is meant. Raises ConfigError."""
    keys = [*dict.fromkeys(key for each in facts for key in each.by_key())]
    loose = (key for key in keys if key.casefold() == given.strip().casefold())
    if (found := given if given in keys else next(loose, None)) is None:
        raise ConfigError(
            f"{option}: no run has the key {given!r}.{suggestion(given, keys)}"
            f" They have {', '.join(keys)}."
        )
    return found


def comparable(value: Value) -> float | str | None:
    """As a number if it is one, so that 2 and 2.0 are the same."""
    if value is None:
        return None
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(value)):
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return str(value).strip()


def select(given: Sequence[str | Path], conditions: Iterable[str]) -> list[Facts]:
    """The runs that meet each KEY=VALUE, the oldest first. A key may be given several values."""
    found = sorted(map(Facts, find(given or [job.output_folder()])), key=lambda each: each.start_ns)
    wanted: dict[str, set[float | str | None]] = {}
    for condition in conditions:
        key, equals, value = condition.partition("=")
        if not equals:
            raise ConfigError(f"--where: {condition!r} has no value. Write, say, ranks=4.")
        wanted.setdefault(key_in(key, found, "--where"), set()).add(comparable(value))
    for key, values in wanted.items():
        has = [comparable(each.by_key().get(key)) for each in found]
        found = [each for each, value in zip(found, has, strict=True) if value in values]
        if not found:
            others = notes.listing([str(each) for each in dict.fromkeys(has) if each is not None])
            raise ConfigError(
                f"--where: no run is left with that {key}. They have {others or 'none'}."
            )
    return found
