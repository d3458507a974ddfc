import { context, ROOT_CONTEXT, SpanKind } from "@opentelemetry/api";
import { inSpan, recordAttributes, spanContextOf, startSpan } from "../runtime/spans.ts";
import type { Observer } from "../runtime/subscription.ts";

/**
 * Gives each attempt at a traced change a span. Any other attempt runs outside every trace, since it would otherwise
 * inherit the context of whatever woke the queue, and stamp its writes with that.
 */
export function tracedObserver(observer: Observer, topic: string, group: string | undefined): Observer {
  return (change, attempt) => {
    const { traceparent, workspace, name } = change;
    if (traceparent === undefined) return context.with(ROOT_CONTEXT, observer, undefined, change, attempt);
    const span = startSpan(`process ${topic}`, traceparent, {
      kind: SpanKind.CONSUMER,
      links: [{ context: spanContextOf(traceparent) }],
      attributes: { ...recordAttributes(workspace, topic, name), ...(group && { "contractbus.group": group }) },
    });
    return inSpan(span, () => observer(change, attempt));
  };
}
