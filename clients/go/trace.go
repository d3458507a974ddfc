package contractbus

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"contractbus/internal/feed"
)

// The bus speaks W3C trace context, whichever propagator the program has set.
const traceHeader = "traceparent"

// startAttemptSpan gives an attempt at a traced change a span. Any other attempt runs outside every trace, or its
// writes would be stamped with the span in which Observe was called.
func startAttemptSpan(ctx context.Context, e *feed.Entry, topic, group string) (context.Context, func(error)) {
	if trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	if e.Traceparent != "" {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceHeader: e.Traceparent})
	}
	cause := trace.SpanContextFromContext(ctx)
	if !cause.IsValid() {
		return ctx, func(error) {}
	}
	attributes := []attribute.KeyValue{
		attribute.String("contractbus.workspace", e.Workspace),
		attribute.String("contractbus.topic", topic),
		attribute.String("contractbus.name", e.Name),
	}
	if group != "" {
		attributes = append(attributes, attribute.String("contractbus.group", group))
	}
	ctx, span := otel.Tracer("contractbus").Start(ctx, "process "+topic,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(trace.Link{SpanContext: cause}), trace.WithAttributes(attributes...))
	return ctx, func(err error) {
		if err != nil {
			span.RecordError(err)
			span.SetStatus(codes.Error, "the observer failed")
		}
		span.End()
	}
}

// traceparentOf is empty if the context has no span.
func traceparentOf(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceHeader]
}
