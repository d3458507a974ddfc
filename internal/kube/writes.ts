import { SpanKind } from "@opentelemetry/api";
import { COMMAND_LIMITS, type Command } from "../../api/commands.ts";
import { CommandError, messageOf } from "../../api/errors.ts";
import { CONTRACT_EVENTS, type ContractEvent } from "../../api/resources.ts";
import { aborted } from "../async/index.ts";
import { inSpan, recordAttributes, startSpan, traceparentOfSpan } from "../runtime/spans.ts";
import { statusOf } from "./api-error.ts";
import type { Collection } from "./http/api-client.ts";
import type { KubeSource } from "./kube-source.ts";
import { EventRequests } from "./writing/event-requests.ts";
import { EventWrite } from "./writing/event-write.ts";

/**
 * Carries out a checked command, on Kubernetes or on kcp. Rejects with a CommandError whose message is fit for a
 * tenant to read; what only an operator should see is in its `cause`.
 */
export function writeEvent(
  source: KubeSource,
  workspace: string,
  command: Command,
  signal: AbortSignal,
): Promise<ContractEvent | undefined> {
  const options = { kind: SpanKind.CLIENT, attributes: recordAttributes(workspace, "events", command.body.name) };
  const span = startSpan(`${command.verb} events`, command.traceparent, options);
  return inSpan(span, () => carryOut(source, workspace, command, signal, traceparentOfSpan(span)));
}

/** The API server is sent `traceparent` with each call, so that its own spans join the trace. */
async function carryOut(
  source: KubeSource,
  workspace: string,
  command: Command,
  signal: AbortSignal,
  traceparent: string | undefined,
): Promise<ContractEvent | undefined> {
  try {
    const collection = await Promise.race([source.collection(workspace, CONTRACT_EVENTS), aborted(signal)]);
    signal.throwIfAborted();
    if (!collection) {
      throw new CommandError(
        "forbidden",
        "the bus serves no events there; check the workspace's name and --workspaces",
      );
    }
    const traced: Collection = { request: (request) => collection.request({ ...request, traceparent }) };
    return await new EventWrite(new EventRequests(traced, signal), workspace, command, source.writeTraces).run();
  } catch (error) {
    throw error instanceof CommandError ? error : commandErrorOf(error, signal);
  }
}

/** Only the server's message about the tenant's own input is passed on. Others can name the bus's user or its server. */
function commandErrorOf(cause: unknown, signal: AbortSignal): CommandError {
  switch (statusOf(cause)) {
    case 400:
    case 422:
      return new CommandError("invalid", messageOf(cause), { cause });
    case 401:
    case 403:
      return new CommandError("forbidden", "the API server refuses the write; check RBAC and quotas", { cause });
    case 404:
      return new CommandError("not-found", "the workspace does not exist, or has no ContractEvent kind", { cause });
    case 413:
      return new CommandError("too-large", "the API server finds the event too large", { cause });
    case 429:
      return new CommandError("rate-limited", "the API server is busy; try again later", { cause });
    default: {
      const isLate = signal.aborted && signal.reason?.name === "TimeoutError";
      const what = isLate
        ? `did not finish within ${COMMAND_LIMITS.deadlineMs / 1000} s`
        : "failed, or is out of reach";
      return new CommandError("unavailable", `the API server ${what}; the write may have been applied`, { cause });
    }
  }
}
