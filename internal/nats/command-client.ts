import { errors, type NatsConnection } from "@nats-io/transport-node";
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
import type { Subjects } from "../../api/subjects.ts";

/** Longer than the bus's own deadline, so that its answer comes first. */
const TIMEOUT_MS = COMMAND_LIMITS.deadlineMs + 2_000;

const checkReply = checker(commandReplySchema);

/** Writes over NATS. None is retried: only its caller knows whether it is still wanted. */
export function remoteCommands(
  connection: NatsConnection,
  subjects: Subjects,
): (workspace: string, command: Command) => Promise<ContractEvent | undefined> {
  return async (workspace, command) => {
    const payload = encodeCommand(command);
    // What the bus would refuse is not sent.
    decodeCommand(command.verb, payload);
    let reply: CommandReply;
    try {
      const message = await connection.request(subjects.command(workspace, command.verb), payload, {
        timeout: TIMEOUT_MS,
      });
      reply = checkReply(message.json());
    } catch (error) {
      throw undelivered(error, workspace);
    }
    return resultOf(reply);
  };
}

function undelivered(cause: unknown, workspace: string): CommandError {
  const where = `workspace ${JSON.stringify(workspace)}`;
  const root = cause instanceof errors.RequestError ? cause.cause : cause;
  if (root instanceof errors.PermissionViolationError) {
    const advice = "see `contractbus permissions --writes`";
    return new CommandError("forbidden", `this NATS user may not write to ${where}; ${advice}`, { cause });
  }
  if (root instanceof errors.NoRespondersError || root instanceof errors.TimeoutError) {
    const advice = "check that `contractbus serve` runs, the workspace's name, and --bus";
    return new CommandError("unavailable", `no bus answered for ${where}; ${advice}`, { cause });
  }
  return new CommandError("unavailable", `the write to ${where} got no usable reply: ${messageOf(cause)}`, { cause });
}
