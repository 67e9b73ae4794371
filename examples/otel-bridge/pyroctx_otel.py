"""`pip install examples/otel-bridge`, then run a marked program with PYROCTX_TOOLS_LIBS=otel.

Spans go to the tracer provider that the program sets. For a program that sets none, such as one in
C++, name an exporter: PYROCTX_OTEL_EXPORTER=console, or otlp if that package is installed.
"""

import time
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import pyroctx
from pyroctx.hooks import Option

_EXPORTERS = entry_points(group="opentelemetry_traces_exporter")


class OpenTelemetry:
    """Make an OpenTelemetry span of each region and kernel."""

    pyroctx_options = {
        "exporter": Option(
            "", "send spans here, and not to the program's", choices=sorted(_EXPORTERS.names)
        )
    }

    @pyroctx.hookimpl
    def initialize(self, options: Mapping[str, Any]) -> None:
        self.provider = None
        if options["exporter"]:
            exporter = _EXPORTERS[options["exporter"]].load()()
            self.provider = TracerProvider(shutdown_on_exit=False)
            self.provider.add_span_processor(BatchSpanProcessor(exporter))
        self.tracer = trace.get_tracer("pyroctx", tracer_provider=self.provider)
        self.open: dict[int | None, trace.Span] = {}
        # pyroctx's clock is the monotonic one, and OpenTelemetry's is the time of day.
        self.offset_ns = time.time_ns() - time.monotonic_ns()

    @pyroctx.hookimpl
    def begin_region(
        self, path: tuple[str, ...], name: str, span_id: int, parent_id: int | None, time_ns: int
    ) -> None:
        # An outermost region goes under the program's current span, if it has one.
        parent = self.open.get(parent_id)
        self.open[span_id] = self.tracer.start_span(
            name,
            context=trace.set_span_in_context(parent) if parent else None,
            attributes={"pyroctx.path": path},
            start_time=time_ns + self.offset_ns,
        )

    @pyroctx.hookimpl
    def end_region(self, span_id: int, time_ns: int) -> None:
        self.open.pop(span_id).end(time_ns + self.offset_ns)

    begin_parallel, end_parallel = begin_region, end_region

    @pyroctx.hookimpl
    def mark(self, name: str, parent_id: int | None, time_ns: int) -> None:
        if span := self.open.get(parent_id):
            span.add_event(name, timestamp=time_ns + self.offset_ns)

    @pyroctx.hookimpl
    def finalize(self) -> None:
        if self.provider:
            self.provider.shutdown()
