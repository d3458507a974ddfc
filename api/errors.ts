import type { ContractEvent } from "./resources.ts";
import type { StaleReason } from "./status.ts";

/** The base of every error thrown on purpose. Its message names the cause and holds no secret. */
export class ContractBusError extends Error {
  constructor(message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
  }
}

/** An argument, setting or file is wrong. Trying again cannot help. */
export class UsageError extends ContractBusError {}

/** A filter is malformed, or past the limit on its size. The code is the one that the watch replies with. */
export class SelectorError extends UsageError {
  readonly code: "invalid" | "too-large";

  constructor(code: SelectorError["code"], message: string) {
    super(message);
    this.code = code;
  }
}

/** A server could not be reached, or refused the connection. */
export class ConnectionError extends ContractBusError {}

/** The bus or subscription was closed before the call could finish. */
export class ClosedError extends ContractBusError {}

/** Thrown by an observer to say that this state of the record is not worth retrying. */
export class TerminalError extends ContractBusError {}

/** The current state is unknown, which is never the same as empty. */
export class StaleError extends ContractBusError {
  readonly reason: StaleReason;

  constructor(reason: StaleReason, message: string) {
    super(message);
    this.reason = reason;
  }
}

export const COMMAND_ERROR_CODES = [
  "already-exists",
  "not-found",
  "conflict",
  "invalid",
  "forbidden",
  "unavailable",
  "too-large",
  "rate-limited",
] as const;
export type CommandErrorCode = (typeof COMMAND_ERROR_CODES)[number];

/** A write failed. If the code is `unavailable`, the write may have been applied all the same. */
export class CommandError extends ContractBusError {
  readonly code: CommandErrorCode;

  constructor(code: CommandErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export class AlreadyExistsError extends CommandError {
  /** The event that holds the name. */
  readonly event: ContractEvent;

  constructor(event: ContractEvent) {
    super("already-exists", `ContractEvent ${JSON.stringify(event.metadata.name)} already exists`);
    this.event = event;
  }
}

/** The text of anything thrown. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The code of a system error, such as `ENOENT`; empty for anything else. */
export function codeOf(error: unknown): string {
  return error instanceof Error && "code" in error ? String(error.code) : "";
}

/** Returns undefined if `attempt` throws. It is for input that may be anything, where the error's text is of no use. */
export function orUndefined<Value>(attempt: () => Value): Value | undefined {
  try {
    return attempt();
  } catch {
    return undefined;
  }
}
