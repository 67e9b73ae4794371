"""A run in the formats of other programs. docs/trace.md describes them.

`records` reads a trace file, and `timeline` lays a run's files out on tracks. `totals` is a run's
call tree. Each other module is an exporter, with `write(timeline, stream)`.
"""
