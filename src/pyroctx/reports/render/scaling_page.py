"""A scaling study as a web page."""

from typing import Any, TextIO

from pyroctx.reports import notes
from pyroctx.reports.compare.study import GOOD, Curve, Study, Times
from pyroctx.reports.render import comparing, scaling, shell
from pyroctx.support.terminal import printable


def _figures(study: Study, times: Times) -> dict[str, Times]:
    return {
        "time": times,
        "speedup": study.speedups(times),
        "efficiency": study.efficiencies(times),
        "lost": study.lost(times),
    }


def write(study: Study, top: int | None, stream: TextIO) -> None:
    stops = {id(curve): index for curve, index in study.culprits()}
    most = top or comparing.ROWS
    curves = [each for at, each in enumerate(study.curves) if at < most or id(each) in stops]
    left_out = len(study.curves) - len(curves)
    wall = Curve(["(wall time)"], "", study.wall, study.wall)
    suspects = set(map(id, study.suspects))
    curves = [each for each in (wall, *curves, study.unmarked) if any(each.times)]
    heads = [{"path": each.path or [scaling.UNMARKED], "kind": each.kind} for each in curves]
    figures: list[dict[str, Any]] = [
        {
            "total": _figures(study, each.times),
            "own": _figures(study, each.own) if id(each) in suspects else None,
            "stopsAt": stops.get(id(each)),
            "isWall": each is wall,
        }
        for each in curves
    ]
    tone = "bad" if stops else "good"
    shell.write(
        stream,
        title=f"scaling by {study.key}",
        summary=scaling.title(study),
        data={
            **comparing.named(heads, figures),
            "key": printable(study.key),
            "ideal": study.ideal if study.has_efficiency else None,
            "good": GOOD,
            "values": [printable(str(each.value)) for each in study.points],
            "verdicts": [
                {"tone": tone, "text": printable(text), "items": []}
                for text in scaling.verdict(study)
            ],
        },
        scripts=(*comparing.SCRIPTS, "plot.js", "scaling.js"),
        styles=comparing.STYLES,
        notes=[
            *comparing.choices(study.view, study.filter),
            *[f"{notes.count(left_out, 'lighter path')} left out."] * bool(left_out),
            *study.notes,
        ],
    )
