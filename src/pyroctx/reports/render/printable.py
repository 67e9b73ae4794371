"""The report that users hold: it prints as the table, and shows as one in a notebook."""

from pyroctx.reports.model import Report
from pyroctx.reports.render import table


class PrintableReport(Report):
    def __repr__(self) -> str:
        return table.render(self).rstrip("\n")

    def _repr_html_(self) -> str:
        from pyroctx.reports.render import notebook

        return notebook.fragment(self)
