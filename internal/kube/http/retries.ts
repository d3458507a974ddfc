import { codeOf } from "../../../api/errors.ts";
import { backoffMs, SERVER_BACKOFF } from "../../async/backoff.ts";
import { pause } from "../../async/timers.ts";
import { ApiError } from "../api-error.ts";
import { CUT_SHORT } from "./refusals.ts";

/** client-go has the same limit. */
const MAX_RETRIES = 10;

/** The server has not acted on the request, and wants it again later. */
export function asksToWait({ status = 0, retryAfterMs }: ApiError): boolean {
  return status === 429 || (status >= 500 && retryAfterMs !== undefined);
}

/** The same read may well work the next time. */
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
  for (let failures = 1; ; failures++) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof ApiError) || signal.aborted || failures > MAX_RETRIES) throw error;
      const ms = Math.max(backoffMs(SERVER_BACKOFF, failures), error.retryAfterMs ?? 0);
      if (!shouldRetry(error, ms)) throw error;
      await pause(ms, signal);
      if (signal.aborted) throw error;
    }
  }
}
