import { ContractBusError } from "../../api/errors.ts";

type Details = Partial<Pick<ApiError, "status" | "reason" | "retryAfterMs" | "remedy" | "cause">>;

/** A request to an API server failed. */
export class ApiError extends ContractBusError {
  /** The HTTP status; undefined if no reply came. */
  readonly status: number | undefined;
  /** The `reason` of the reply's Status object, such as `AlreadyExists`. */
  readonly reason: string | undefined;
  readonly retryAfterMs: number | undefined;
  /** Says what the user should do, if the reply shows that. The message ends with this text. */
  readonly remedy: string | undefined;

  constructor(message: string, details: Details) {
    super(details.remedy ? `${message}; ${details.remedy}` : message, { cause: details.cause });
    this.status = details.status;
    this.reason = details.reason;
    this.retryAfterMs = details.retryAfterMs;
    this.remedy = details.remedy;
  }
}

export function cancelled(signal: AbortSignal | undefined): ApiError {
  return new ApiError("the request was cancelled", { cause: signal?.reason });
}

/** The HTTP status of a failed request, or 0 if the failure has none. */
export function statusOf(error: unknown): number {
  return (error instanceof ApiError && error.status) || 0;
}
