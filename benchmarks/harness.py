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

    @property
    def value(self) -> float:
        return self.ours / self.peer if self.test != ">=" else self.peer / self.ours

    @property
    def met(self) -> bool:
        if self.test == "~":
            return abs(self.value - 1) <= self.target - 1
        return self.value <= self.target if self.test == "<=" else self.value >= self.target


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
        sys.exit(f"{arguments} failed:\n{done.stderr}")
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


def show(ratios: Sequence[Ratio]) -> None:
    """As a Markdown table."""
    print("| What | pyroctx | Peer | Ratio | Target | Met |\n|---|--:|--:|--:|--:|---|")
    for each in ratios:
        sign, times = ("≤", "x") if each.test != ">=" else ("≥", "x faster")
        print(
            f"| {each.what} | {each.ours:,.1f} {each.unit} | {each.peer:,.1f} {each.unit}"
            f" | {each.value:.2f}{times} | {sign} {each.target:g} | {'yes' if each.met else 'no'} |"
        )
