import { UsageError } from "../../api/errors.ts";
import { openConnection, RefusedError } from "../../internal/nats/connection.ts";
import type { NatsOptions } from "../../internal/nats/connection-options.ts";
import { type Link, natsProblem, permissionViolation } from "../../internal/nats/link.ts";
import { ensureStream, type StorageSettings } from "../../internal/nats/stream.ts";
import { backoffMs, pause, SERVER_BACKOFF } from "../../internal/runtime/backoff.ts";
import { type Logger, Trouble } from "../../internal/runtime/telemetry.ts";

/** Connects and makes sure of the stream. Waits out an outage, and rejects on what waiting cannot mend, or on `signal`. */
export async function joinNats(
  options: NatsOptions,
  storage: StorageSettings,
  log: Logger,
  signal: AbortSignal,
): Promise<Link> {
  const trouble = new Trouble(log, "connecting to NATS");
  for (let attempt = 1; ; attempt++) {
    let link: Link | undefined;
    try {
      link = await openConnection(options, log);
      await ensureStream(link, storage);
      signal.throwIfAborted();
      trouble.clear();
      return link;
    } catch (error) {
      await link?.close();
      signal.throwIfAborted();
      if (permissionViolation(error)) throw new RefusedError(natsProblem(error));
      if (error instanceof UsageError || error instanceof RefusedError) throw error;
      trouble.report(natsProblem(error));
    }
    await pause(backoffMs(SERVER_BACKOFF, attempt), signal);
    signal.throwIfAborted();
  }
}
