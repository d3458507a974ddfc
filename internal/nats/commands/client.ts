import { errors, type Msg } from "@nats-io/transport-node";
import { checker } from "../../../api/check.ts";
import {
  COMMAND_LIMITS,
  type Command,
  type CommandReply,
  commandReplySchema,
  decodeCommand,
  encodeCommand,
  resultOf,
} from "../../../api/commands.ts";
import { CommandError, messageOf } from "../../../api/errors.ts";
import type { ContractEvent } from "../../../api/resources.ts";
import { retry } from "../../async/index.ts";
import type { Link } from "../connection/link.ts";
import { askLeaders } from "../subscribe/status-feed.ts";

/** Longer than the bus's own deadline, so that its answer comes first. */
const TIMEOUT_MS = COMMAND_LIMITS.deadlineMs + 2_000;

/** A standby takes a released lease well within this time. */
const HANDOVER_MS = 500;
const RESEND_MS = 50;

const ADVICE = "check that `contractbus serve` runs, the workspace's name, --bus, and any imports of this NATS account";

const checkReply = checker(commandReplySchema);

/** Writes over NATS. A write that may have reached a leader is never sent again. */
export function remoteCommands(
  link: Link,
): (workspace: string, command: Command) => Promise<ContractEvent | undefined> {
  /** A new leader answers for the status while it reads the stream, before it takes writes. */
  async function isTakingOver(workspace: string): Promise<boolean> {
    const verdicts = await askLeaders(link, { workspace, topic: "events" }).catch(() => undefined);
    return verdicts?.get(undefined)?.term !== undefined;
  }

  function deliver(workspace: string, subject: string, payload: Uint8Array): Promise<Msg> {
    const startedAt = performance.now();
    return retry(() => sendOnce(link, subject, payload), {
      async onFailure(error) {
        if (!(error instanceof NotSentError)) throw error;
        const waitedMs = performance.now() - startedAt;
        const mayWait =
          waitedMs < HANDOVER_MS || (waitedMs < COMMAND_LIMITS.deadlineMs && (await isTakingOver(workspace)));
        if (!mayWait) throw unsent(link, workspace);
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
      const message = await deliver(workspace, link.subjects.command(workspace, command.verb), payload);
      reply = checkReply(message.json());
    } catch (error) {
      throw error instanceof CommandError ? error : unanswered(error, workspace);
    }
    return resultOf(reply);
  };
}

/** The request is certain to have reached nobody. */
class NotSentError extends Error {}

async function sendOnce({ connected, connection }: Link, subject: string, payload: Uint8Array): Promise<Msg> {
  if (!connected && !connection.isClosed()) throw new NotSentError();
  return connection.request(subject, payload, { timeout: TIMEOUT_MS }).catch((error: unknown) => {
    throw error instanceof errors.RequestError && error.isNoResponders() ? new NotSentError() : error;
  });
}

function unsent({ connected }: Link, workspace: string): CommandError {
  const cause = connected ? `no bus answered, as it has no leader; ${ADVICE}` : "the connection to NATS is down";
  return new CommandError("unavailable", `the write to workspace ${JSON.stringify(workspace)} was not made: ${cause}`);
}

function unanswered(cause: unknown, workspace: string): CommandError {
  const where = `workspace ${JSON.stringify(workspace)}`;
  const root = cause instanceof errors.RequestError ? cause.cause : cause;
  if (root instanceof errors.PermissionViolationError) {
    const advice = "see `contractbus permissions --writes`";
    return new CommandError("forbidden", `this NATS user may not write to ${where}; ${advice}`, { cause });
  }
  if (root instanceof errors.TimeoutError) {
    const message = `no bus answered for ${where} within ${TIMEOUT_MS / 1000} s, and the write may have been applied; ${ADVICE}`;
    return new CommandError("unavailable", message, { cause });
  }
  return new CommandError("unavailable", `the write to ${where} got no usable reply: ${messageOf(cause)}`, { cause });
}
