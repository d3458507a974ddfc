import { checker } from "../../api/check.ts";
import {
  COMMAND_LIMITS,
  type Command,
  type CommandReply,
  commandReplySchema,
  decodeCommand,
  encodeCommand,
  resultOf,
} from "../../api/commands.ts";
import { CommandError, messageOf } from "../../api/errors.ts";
import type { ContractEvent } from "../../api/resources.ts";
import { retry } from "../async/index.ts";
import { askStatus } from "./questions.ts";
import { hasFailedAs, type Reply, type RequestFailure, type Route, type Transport } from "./transport.ts";
import { textOf } from "./watch/page.ts";

/** Longer than the bus's own deadline, so that its answer comes first. */
const TIMEOUT_MS = COMMAND_LIMITS.deadlineMs + 2_000;

/** A standby takes a released lease well within this time. */
const HANDOVER_MS = 500;
const RESEND_MS = 50;

const ADVICE = "check that `contractbus serve` runs, the workspace's name, --bus, and any imports of this NATS account";

const checkReply = checker(commandReplySchema);

/** Writes through a leader. A write that may have reached a leader is never sent again. */
export function remoteCommands(
  transport: Transport,
): (workspace: string, command: Command) => Promise<ContractEvent | undefined> {
  /** A new leader answers for the status while it reads the stream, before it takes writes. */
  async function isTakingOver(workspace: string): Promise<boolean> {
    return (await askStatus(transport, { workspace, topic: "events" })) !== undefined;
  }

  function deliver(workspace: string, route: Route, body: string): Promise<Reply> {
    const startedAt = performance.now();
    return retry(() => transport.request(route, body, { timeoutMs: TIMEOUT_MS }), {
      async onFailure(error) {
        if (!hasFailedAs("unsent", error)) throw error;
        const waitedMs = performance.now() - startedAt;
        const mayWait =
          waitedMs < HANDOVER_MS || (waitedMs < COMMAND_LIMITS.deadlineMs && (await isTakingOver(workspace)));
        if (!mayWait) throw unsent(error, workspace);
        return RESEND_MS;
      },
    });
  }

  return async (workspace, command) => {
    const payload = encodeCommand(command);
    // What the bus would refuse is not sent.
    decodeCommand(command.verb, payload);
    let reply: CommandReply;
    try {
      const { verb, traceparent } = command;
      const { data } = await deliver(workspace, { to: "write", workspace, verb, traceparent }, textOf(payload));
      reply = checkReply(JSON.parse(textOf(data)));
    } catch (error) {
      throw error instanceof CommandError ? error : unanswered(error, workspace);
    }
    return resultOf(reply);
  };
}

function unsent({ isExplained, message }: RequestFailure, workspace: string): CommandError {
  const cause = isExplained ? message : `no bus answered, as it has no leader; ${ADVICE}`;
  return new CommandError("unavailable", `the write to workspace ${JSON.stringify(workspace)} was not made: ${cause}`);
}

function unanswered(cause: unknown, workspace: string): CommandError {
  const where = `workspace ${JSON.stringify(workspace)}`;
  if (hasFailedAs("denied", cause)) return new CommandError("forbidden", cause.message, { cause });
  if (hasFailedAs("timeout", cause)) {
    const message = `no bus answered for ${where} within ${TIMEOUT_MS / 1000} s, and the write may have been applied; ${ADVICE}`;
    return new CommandError("unavailable", message, { cause });
  }
  return new CommandError("unavailable", `the write to ${where} got no usable reply: ${messageOf(cause)}`, { cause });
}
