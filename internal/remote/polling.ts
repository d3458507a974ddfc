import { messageOf } from "../../api/errors.ts";
import type { Glob } from "../../api/workspaces.ts";
import { type BackoffPolicy, backoffMs, every, jitter, pause, Wakeup } from "../async/index.ts";
import { FailureLog } from "../runtime/telemetry.ts";
import { stalenessAfter } from "./staleness.ts";
import type { RemoteSubscription } from "./subscription.ts";
import type { Staleness } from "./transport.ts";

/** A subscriber polls at the longest interval while all is well. Otherwise it backs off towards that interval. */
export const POLLING: BackoffPolicy = { initialMs: 50, maxMs: 2_000 };
/** A request that reaches no leader costs little, so for about as long as a takeover lasts it is soon repeated. */
const LEADERLESS = { initialMs: 50, maxMs: 500, failures: 20 };

/** The backoff after so many failures in a row, while a source awaits a new leader. */
export function leaderlessBackoff(failures: number): BackoffPolicy {
  return failures <= LEADERLESS.failures ? LEADERLESS : POLLING;
}

/**
 * `poll` resolves with whether all is well, and must not reject. The first poll starts after this has returned, since a
 * feed must not call its sink before then.
 */
export function keepPolling(
  poll: () => Promise<boolean>,
  signal: AbortSignal,
  wakeup: Wakeup,
  isLeaderless = (): boolean => false,
): void {
  let unwell = 0;
  let awaitsTakeover = false;
  const pollOnce = async (): Promise<void> => {
    unwell = (await poll()) ? 0 : unwell + 1;
    // A new leader is soon synced, so the polls stay frequent until then.
    awaitsTakeover = unwell > 0 && (awaitsTakeover || isLeaderless());
    await pause(POLLING.initialMs, signal);
  };
  const backoff = (): BackoffPolicy => (awaitsTakeover ? leaderlessBackoff(unwell) : POLLING);
  const intervalMs = (): number => (unwell === 0 ? jitter(POLLING.maxMs) : backoffMs(backoff(), unwell));
  queueMicrotask(() => every(intervalMs, pollOnce, { signal, wakeup }));
}

interface SourceHandlers {
  /** Returns whether the subscription now has any source. */
  listed(sources: readonly string[]): boolean | Promise<boolean>;
  /** The list cannot be read. The sources that are known should go on as they are. */
  failed(staleness: Staleness): void;
}

/** Lists the sources that a glob reaches, again and again. */
export function followSources(
  { transport, selector, signal }: RemoteSubscription,
  glob: Glob,
  { listed, failed }: SourceHandlers,
): void {
  const wakeup = new Wakeup();
  const failureLog = new FailureLog(transport.log.child({ topic: selector.topic }), "listing the sources");
  transport.onConnectivity((outage) => (outage ? failed(outage) : wakeup.fire()), signal);
  const poll = async (): Promise<boolean> => {
    try {
      const sources = await transport.listSources(glob);
      signal.throwIfAborted();
      const hasAny = await listed(sources);
      failureLog.clear();
      return hasAny;
    } catch (error) {
      if (signal.aborted) return false;
      if (!transport.outage) failureLog.report(messageOf(error));
      failed(stalenessAfter(error, transport));
      return false;
    }
  };
  keepPolling(poll, signal, wakeup);
}
