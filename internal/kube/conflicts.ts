import { type BackoffPolicy, retry } from "../async/index.ts";
import { statusOf } from "./api-error.ts";

export interface ConflictPolicy {
  /** The HTTP statuses which show that the object changed between the read and the write. */
  readonly statuses: readonly number[];
  /** By default, only the signal ends the attempts. */
  readonly maxAttempts?: number;
  readonly backoff: BackoffPolicy;
}

/** Runs a read and its write again each time that another writer came between them, as client-go does. */
export function retryOnConflict<Result>(
  readAndWrite: () => Promise<Result>,
  { statuses, maxAttempts, backoff }: ConflictPolicy,
  signal: AbortSignal,
): Promise<Result> {
  const onFailure = (error: unknown, { attempt }: { attempt: number }): void => {
    if (!statuses.includes(statusOf(error)) || attempt === maxAttempts) throw error;
  };
  return retry(readAndWrite, { signal, backoff, onFailure });
}
