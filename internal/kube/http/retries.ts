import { codeOf } from "../../../api/errors.ts";
import { type RetryOptions, retry } from "../../async/index.ts";
import { ApiError, cancelled } from "../api-error.ts";
import { CUT_SHORT } from "./refusals.ts";

/** client-go has the same limit. */
const MAX_RETRIES = 10;

/** Says whether the server has not acted on the request, and wants it again later. */
export function asksToWait({ status = 0, retryAfterMs }: ApiError): boolean {
  return status === 429 || (status >= 500 && retryAfterMs !== undefined);
}

/** Says whether the failure is transient, so that the same read may work the next time. */
export function mayPass({ status = 0, reason, cause }: ApiError): boolean {
  const wasCut = reason === CUT_SHORT || ["ECONNRESET", "EPIPE"].includes(codeOf(cause));
  return status === 408 || status === 429 || status >= 500 || wasCut;
}

/** Runs a request again while `shouldRetry` agrees, each time after a backoff or as long as `Retry-After` asks. */
export async function retrying<Value>(
  request: () => Promise<Value>,
  signal: AbortSignal,
  shouldRetry: (error: ApiError, pauseMs: number) => boolean,
): Promise<Value> {
  let failure: unknown;
  const onFailure: RetryOptions["onFailure"] = (error, { attempt, waitMs }) => {
    failure = error;
    if (!(error instanceof ApiError) || signal.aborted || attempt > MAX_RETRIES) throw error;
    const ms = Math.max(waitMs, error.retryAfterMs ?? 0);
    if (!shouldRetry(error, ms)) throw error;
    return ms;
  };
  // After an abort, callers expect the last failure and not the signal's reason.
  return await retry(request, { signal, onFailure }).catch((error: unknown) => {
    throw error === signal.reason ? (failure ?? cancelled(signal)) : error;
  });
}
