import { CommandError, type CommandErrorCode, SelectorError, StaleError, UsageError } from "../../../api/errors.ts";
import { MAX_MESSAGE_LENGTH } from "../../../api/request-body.ts";
import type { StaleReason } from "../../../api/status.ts";

export const STATUS_OF_CODE: Readonly<Record<CommandErrorCode, number>> = {
  invalid: 400,
  forbidden: 403,
  "not-found": 404,
  conflict: 409,
  "already-exists": 409,
  "too-large": 413,
  "rate-limited": 429,
  unavailable: 503,
};

/** An error that the caller may read. */
export class Refusal extends CommandError {
  readonly status: number;
  readonly reason: StaleReason | undefined;
  /** What the body has beside `error`. */
  readonly #beside: object | undefined;

  constructor(
    code: CommandErrorCode,
    message: string,
    more: { status?: number; reason?: StaleReason | undefined; beside?: object } = {},
  ) {
    super(code, message.slice(0, MAX_MESSAGE_LENGTH));
    this.status = more.status ?? STATUS_OF_CODE[code];
    this.reason = more.reason;
    this.#beside = more.beside;
  }

  /** Undefined for an error that is not the caller's to know of. */
  static of(error: unknown): Refusal | undefined {
    if (error instanceof Refusal) return error;
    if (error instanceof CommandError || error instanceof SelectorError) return new Refusal(error.code, error.message);
    if (error instanceof StaleError) return new Refusal("unavailable", error.message, { reason: error.reason });
    return error instanceof UsageError ? new Refusal("invalid", error.message) : undefined;
  }

  get body(): object {
    return { error: { code: this.code, message: this.message, reason: this.reason }, ...this.#beside };
  }
}
