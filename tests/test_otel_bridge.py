"""examples/otel-bridge, installed, against the real OpenTelemetry SDK."""

import json
import re

import pytest

pytest.importorskip("opentelemetry.sdk")

PROGRAM = """
    import asyncio, json, time, pyroctx
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))

    async def handle(number):
        with trace.get_tracer("server").start_as_current_span(f"GET {number}"):
            with pyroctx.region("request"):
                await asyncio.sleep(0.02)
                with pyroctx.kernel(f"work {number}"):
                    pyroctx.mark("half way")

    async def main():
        await asyncio.gather(handle(1), handle(2))

    began = time.time_ns()
    asyncio.run(main())
    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}

    def chain(span):
        return [*(chain(spans[span.parent.span_id]) if span.parent else ()), span.name]

    assert all(began - 1e7 < span.start_time < time.time_ns() for span in spans.values())
    print(json.dumps({
        "/".join(chain(span)): [span.end_time - span.start_time, [e.name for e in span.events]]
        for span in spans.values()
    }))
"""


@pytest.fixture
def site(job, root):
    return job.install(root / "examples/otel-bridge")


def test_regions_become_spans_under_the_programs_own(job, site):
    done = job.run(PROGRAM, tools="timer,otel", PYTHONPATH=site, PYROCTX_STRICT=1)
    spans = json.loads(done.stdout)
    assert sorted(spans) == [
        f"GET {n}{rest}" for n in (1, 2) for rest in ("", "/request", f"/request/work {n}")
    ]
    assert spans["GET 1/request/work 1"][1] == ["half way"]
    both = spans["GET 1/request"][0] + spans["GET 2/request"][0]
    assert both == job.rows()["request"]["total_ns"]


def test_a_c_program_exports_its_regions(job, site):
    source = """
        #include <pyroctx.h>
        int main(void) {
            pyroctx_initialize();
            pyroctx_push("solve"), pyroctx_push("step"), pyroctx_pop(), pyroctx_pop();
        }
    """
    program = job.compile(job.write("main.c", source), "main")
    done = job.command(program, tools="otel", PYTHONPATH=site, PYROCTX_OTEL_EXPORTER="Console")
    step, solve = map(json.loads, re.findall(r"(?ms)^\{$.*?^\}$", done.stderr))
    assert (step["name"], solve["name"], solve["parent_id"]) == ("step", "solve", None)
    assert step["parent_id"] == solve["context"]["span_id"]
    assert step["attributes"]["pyroctx.path"] == ["solve", "step"]
