"""The parts of a report's page that show ranks and time: the heat map, charts and the timeline."""

from pyroctx.reports.merge.merger import Merger
from pyroctx.reports.model import Report
from pyroctx.reports.render.panels import charts, heat_map, timeline

SCRIPTS = ("axes.js", "plot.js", "heatmap.js", "overtime.js", "tracks.js", "timeline.js")
STYLES = ("panels.css",)


def data(report: Report, merger: Merger) -> dict[str, object]:
    """`report` is the tree, with its private keys."""
    ranks = heat_map.data(report, merger)
    suspects = [each["rank"] for each in report.findings if "rank" in each]
    suspects += [path["slowest"] for path in ranks["paths"][:1]] if ranks else []
    return {
        "ranks": ranks,
        "charts": charts.data(report),
        "timeline": timeline.data(report, merger, suspects),
    }
