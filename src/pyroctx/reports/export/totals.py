"""A column's share of each row: with the row's descendants, and without them."""

from pyroctx.reports import shapes
from pyroctx.reports.model import DEVICE_KIND, Report, key_of


def inclusive_and_own(report: Report, key: str) -> tuple[list[float], list[float]]:
    figure, parents = report.columns[key], shapes.parents_of(report)
    values = [0, *(row[key] or 0 for row in report)]
    if figure.role == "time" and (own_key := key_of(report, "self_time")):
        return values[1:], [row[own_key] or 0 for row in report]
    whole, own = values.copy(), values.copy()
    for node in range(len(report), 0, -1):
        beside = report[node - 1]["kind"] == DEVICE_KIND and figure.merge != "tree"
        if not figure.inclusive:
            whole[parents[node]] += whole[node]
        elif not beside:
            own[parents[node]] = max(0, own[parents[node]] - whole[node])
    return whole[1:], own[1:]
