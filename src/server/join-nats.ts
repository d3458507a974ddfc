import { ConnectionError, UsageError } from "../../api/errors.ts";
import { childController, onAbort, retry } from "../../internal/async/index.ts";
import { RefusedError } from "../../internal/nats/connection/errors.ts";
import { isJetStreamLimit } from "../../internal/nats/connection/jetstream-errors.ts";
import { type Link, natsProblem, permissionViolation } from "../../internal/nats/connection/link.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import type { NatsOptions } from "../../internal/nats/connection/options.ts";
import { ensureStream, type StorageSettings } from "../../internal/nats/stream/stream.ts";
import type { FailureLog, Logger } from "../../internal/runtime/telemetry.ts";

/**
 * Connects and makes sure of the stream. Waits out an outage, which it reports to `failureLog`, and rejects on what
 * waiting cannot mend, or on `signal`. The options must have passed `checkNatsOptions`.
 */
export async function joinNats(
  options: NatsOptions,
  storage: StorageSettings,
  { log, failureLog }: { readonly log: Logger; readonly failureLog: FailureLog },
  signal: AbortSignal,
): Promise<Link> {
  async function join(): Promise<Link> {
    const joining = childController();
    let link: Link | undefined;
    try {
      link = await openConnection(options, log, signal);
      // Closing the connection ends the requests that are waiting on it.
      onAbort(signal, () => void link?.connection.close(), joining.signal);
      // At a limit the bus goes on to its campaigns, which try again and meanwhile tell subscribers the cause.
      await ensureStream(link, storage).catch((error: unknown) => {
        if (!isJetStreamLimit(error)) throw error;
      });
      signal.throwIfAborted();
      failureLog.clear();
      return link;
    } catch (error) {
      const cause = link?.connectionProblem() ?? natsProblem(error);
      await link?.close();
      signal.throwIfAborted();
      if (permissionViolation(error)) throw new RefusedError(natsProblem(error));
      // The options were right at the start, so a UsageError before the connection is about a file that is being renewed.
      if (error instanceof RefusedError || (link && error instanceof UsageError)) throw error;
      failureLog.report(cause);
      throw new ConnectionError(cause);
    } finally {
      joining.abort();
    }
  }
  const onFailure = (error: unknown): void => {
    if (error instanceof RefusedError || error instanceof UsageError) throw error;
  };
  return retry(join, { signal, onFailure });
}
