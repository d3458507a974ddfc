"""Passes W3C trace contexts to observers, and on with writes. It needs no OpenTelemetry SDK."""

import contextvars
from contextlib import AbstractContextManager, nullcontext

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from contractbus._generated import Record

_propagator = TraceContextTextMapPropagator()
_tracer = trace.get_tracer("contractbus")


def untraced_context() -> contextvars.Context:
    """The caller's variables without its span, with which an observer would otherwise stamp all of its writes."""
    variables = contextvars.copy_context()
    variables.run(context.attach, trace.set_span_in_context(trace.INVALID_SPAN))
    return variables


def observing(change: Record, topic: str, group: str | None) -> AbstractContextManager[object]:
    """An attempt at a traced change has a span, which is a child of the change's context and links to it."""
    if not change.traceparent:
        return nullcontext()
    parent = _propagator.extract({"traceparent": change.traceparent})
    cause = trace.get_current_span(parent).get_span_context()
    if not cause.is_valid:
        return nullcontext()
    names = {"workspace": change.workspace, "topic": topic, "name": change.name, "group": group}
    attributes = {f"contractbus.{key}": name for key, name in names.items() if name}
    span = _tracer.start_span(f"process {topic}", parent, trace.SpanKind.CONSUMER, attributes, [trace.Link(cause)])
    # Without an SDK, the change's context is passed on as it is.
    return trace.use_span(span if span.get_span_context().is_valid else trace.NonRecordingSpan(cause), end_on_exit=True)


def trace_headers() -> dict[str, str]:
    """The active context, if there is one."""
    headers: dict[str, str] = {}
    _propagator.inject(headers)
    headers.pop("tracestate", None)
    return headers
