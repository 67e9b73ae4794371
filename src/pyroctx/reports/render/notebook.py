"""A report as a plain HTML table, for a notebook, which may not run scripts."""

from pyroctx.reports import views
from pyroctx.reports.model import Report, group_of, identity
from pyroctx.reports.render import labels, shell, table

_ROWS = 100


def fragment(report: Report) -> str:
    rows, left_out = views.arrange(report, views.View(top=_ROWS))
    keys, headings = table.columns_of(report, rows), table.headings(report)
    return shell.template("notebook.html").render(
        report=report,
        title=table.title(report),
        headings=[headings[key] for key in keys],
        rows=[
            {
                "group": table.group_title(group_of(row)),
                "depth": len(row["path"]) - 1,
                "name": labels.legible(row["path"][-1], row["kind"]),
                "whole": row["path"][-1],
                "kind": row["kind"],
                "under": report._under.get(identity(row), ()),
                "cells": [table.cell(report, key, row) for key in keys],
            }
            for row in rows
        ],
        footer=table.footer(report, left_out),
    )
