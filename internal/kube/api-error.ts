import { ContractBusError } from "../../api/errors.ts";

/** A request to an API server failed. */
export class ApiError extends ContractBusError {
  /** The HTTP status; undefined if no reply came. */
  readonly status: number | undefined;
  /** The `reason` of the reply's Status object, such as `AlreadyExists`. */
  readonly reason: string | undefined;
  readonly retryAfterMs: number | undefined;

  constructor(message: string, details: { status?: number; reason?: string; retryAfterMs?: number; cause?: unknown }) {
    super(message, { cause: details.cause });
    this.status = details.status;
    this.reason = details.reason;
    this.retryAfterMs = details.retryAfterMs;
  }
}
