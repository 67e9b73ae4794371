"""What the benchmarks share: taking turns, so that noise hits both sides, and printing ratios."""

import json
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ROOT = Path(__file__).resolve().parent.parent
TIME_UNITS = ("ns", "µs", "ms", "s")
NOISE = 0.01
MPI_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


@dataclass
class Ratio:
    """`ours` against `peer`, in the same unit. Less is better for both."""

    what: str
    ours: float
    peer: float
    unit: str
    # "<=": ours / peer must not exceed the target. ">=": peer / ours must reach it.
    # "~": ours / peer may be as far below 1 as the target is above it.
    test: Literal["<=", ">=", "~"]
    target: float
    why: str = ""  # what is known to stand in the target's way; it is shown with a miss

    @property
    def value(self) -> float:
        return self.ours / self.peer if self.test != ">=" else self.peer / self.ours

    @property
    def met(self) -> bool:
        if self.test == "~":
            return abs(self.value - 1) <= self.target - 1
        return self.value <= self.target if self.test == "<=" else self.value >= self.target

    @property
    def is_close(self) -> bool:
        """Whether a measured time meets its target by less than a quiet machine's noise."""
        return self.met and self.unit in TIME_UNITS and abs(self.value / self.target - 1) < NOISE

    @property
    def value_text(self) -> str:
        """With enough digits that a miss does not read as its target."""
        digits = 3 if not self.met and round(self.value, 2) == self.target else 2
        return f"{self.value:.{digits}f}{'x faster' if self.test == '>=' else 'x'}"

    @property
    def target_text(self) -> str:
        if self.test == "~":
            return f"1 ± {self.target - 1:.3g}"
        return f"{'≤' if self.test == '<=' else '≥'} {self.target:g}"


class CommandFailed(Exception):
    pass


def best(sides: Mapping[str, Callable[[], float]], rounds: int = 15) -> dict[str, float]:
    """The least of each side's measurements, taken in turns."""
    taken = [{name: measure() for name, measure in sides.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in taken) for name in sides}


def loop(statement: str, names: Mapping[str, object], count: int = 20_000) -> Callable[[], float]:
    """Measures ns for one run of the statement, which is unrolled to hide the loop's own cost."""
    timer = timeit.Timer("\n".join([statement] * 10), globals=dict(names))
    return lambda: timer.timeit(count // 10) / count * 1e9


def under(tool: object, measure: Callable[[], float]) -> Callable[[], float]:
    """The same measurement while the tool listens."""
    import pyroctx

    def in_session() -> float:
        with pyroctx.session(tool):
            return min(measure(), measure())

    return in_session


def output(command: Sequence[object], **variables: str) -> str:
    """Run a command in a scratch folder, with none of the caller's pyroctx settings."""
    env = {name: value for name, value in os.environ.items() if "PYROCTX" not in name}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would compile an editable install
    with tempfile.TemporaryDirectory() as folder:
        arguments = [str(part) for part in command]
        done = subprocess.run(
            arguments, env=env | variables, cwd=folder, capture_output=True, text=True, check=False
        )
    if done.returncode:
        raise CommandFailed(f"{arguments} failed:\n{done.stderr}")
    return done.stdout


_MEASURE = """
import dataclasses, importlib, json, sys
sys.path.insert(0, sys.argv[1])
ratios = importlib.import_module(sys.argv[2]).measure()
print(json.dumps([dataclasses.asdict(each) for each in ratios]))
"""


def measured(name: str, python: str = sys.executable, checkout: Path = ROOT) -> list[Ratio]:
    """In a process of its own, so that what one benchmark imports does not slow the next."""
    print(f"{name}...", file=sys.stderr)
    text = output([python, "-c", _MEASURE, checkout / "benchmarks", Path(name).stem])
    return [Ratio(**each) for each in json.loads(text.splitlines()[-1])]


def show_list(title: str, items: Sequence[str]) -> None:
    if items:
        print(f"\n{title}:\n", *(f"- {item}" for item in items), sep="\n")


def show(ratios: Sequence[Ratio]) -> None:
    """As a Markdown table, and below it the targets that were missed or barely met."""
    print("| What | pyroctx | Peer | Ratio | Target | Met |\n|---|--:|--:|--:|--:|---|")
    for each in ratios:
        print(
            f"| {each.what} | {each.ours:,.1f} {each.unit} | {each.peer:,.1f} {each.unit}"
            f" | {each.value_text} | {each.target_text} | {'yes' if each.met else '**no**'} |"
        )

    def result(each: Ratio) -> str:
        return f"{each.what}: {each.value_text}, for a target of {each.target_text}."

    missed = [f"{result(each)} {each.why}".strip() for each in ratios if not each.met]
    print(f"\nMet: {len(ratios) - len(missed)} of {len(ratios)} targets.")
    show_list("Missed", missed)
    show_list(f"Met by less than {NOISE:.0%}", [result(each) for each in ratios if each.is_close])
