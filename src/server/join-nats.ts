import { UsageError } from "../../api/errors.ts";
import { openConnection, RefusedError } from "../../internal/nats/connection.ts";
import type { NatsOptions } from "../../internal/nats/connection-options.ts";
import { isJetStreamLimit } from "../../internal/nats/jetstream-errors.ts";
import { type Link, natsProblem, permissionViolation } from "../../internal/nats/link.ts";
import { ensureStream, type StorageSettings } from "../../internal/nats/stream.ts";
import { backoffMs, pause, SERVER_BACKOFF } from "../../internal/runtime/backoff.ts";
import { childController, onAbort } from "../../internal/runtime/signals.ts";
import type { Logger, Trouble } from "../../internal/runtime/telemetry.ts";

/**
 * Connects and makes sure of the stream. Waits out an outage, which it reports to `trouble`, and rejects on what
 * waiting cannot mend, or on `signal`. The options must have passed `checkNatsOptions`.
 */
export async function joinNats(
  options: NatsOptions,
  storage: StorageSettings,
  { log, trouble }: { readonly log: Logger; readonly trouble: Trouble },
  signal: AbortSignal,
): Promise<Link> {
  for (let attempt = 1; ; attempt++) {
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
      trouble.clear();
      return link;
    } catch (error) {
      const cause = link?.connectionProblem() ?? natsProblem(error);
      await link?.close();
      signal.throwIfAborted();
      if (permissionViolation(error)) throw new RefusedError(natsProblem(error));
      // The options were right at the start, so a UsageError before the connection is about a file that is being renewed.
      if (error instanceof RefusedError || (link && error instanceof UsageError)) throw error;
      trouble.report(cause);
    } finally {
      joining.abort();
    }
    await pause(backoffMs(SERVER_BACKOFF, attempt), signal);
    signal.throwIfAborted();
  }
}
