"""A Python plugin with a column of each rule. Native events reach it through the queue."""

import pyroctx
from pyroctx.hooks import Column


class Tally:
    pyroctx_sources = ("numpy",)
    pyroctx_columns = {
        "ends": Column("count"),
        "tallied": Column("count"),
        "least_ns": Column("ns", merge="min", inclusive=True),
        "most_ns": Column("ns", merge="max", inclusive=True),
        "block_bytes": Column("bytes", merge="histogram"),
    }

    @pyroctx.hookimpl
    def end_region(self, elapsed_ns, row, path, span_id, parent_id):
        row.add("ends", 1)
        row.add("least_ns", elapsed_ns)
        row.add("most_ns", elapsed_ns + 0.5)

    @pyroctx.hookimpl
    def count(self, amount, row):
        row.add("tallied", amount)

    @pyroctx.hookimpl
    def allocate(self, nbytes, row):
        row.add("block_bytes", nbytes)

    @pyroctx.hookimpl
    def device_work(self, nbytes, row):
        row.add("block_bytes", nbytes)
