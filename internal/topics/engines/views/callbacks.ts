import { dequal } from "dequal/lite";
import { ClosedError, messageOf, TerminalError } from "../../../../api/errors.ts";
import { deferred } from "../../../async/index.ts";
import { ReconcileQueue } from "../../../runtime/reconcile-queue.ts";
import { type Logger, logThrow } from "../../../runtime/telemetry.ts";
import { type HeldMaster, type HeldPod, MASTER_SLOT } from "./table.ts";

interface Seen {
  /** The last moment at which the registry knew this engine to be current. */
  readonly lastSeenAt: Date;
}

export type VllmPod = HeldPod & Seen;
export type MooncakeMaster = HeldMaster & Seen;

/**
 * One callback runs at a time, and may be async. If it throws, it is retried with backoff, from the newest state,
 * unless it threw a TerminalError.
 */
export interface EngineCallbacks {
  onAdded?(pod: VllmPod): unknown;
  /** An IP that passes to another pod, or whose ZMQ port changes, is removed and then added. */
  onRemoved?(pod: VllmPod): unknown;
  /** The same pod's `mooncake` differs from when it was last passed to a callback. */
  onResolutionChanged?(pod: VllmPod): unknown;
  /** The master came, went, or has another pod, IP or port. */
  onMasterChanged?(master: MooncakeMaster | undefined): unknown;
  /** Receives the error of each failed call. Without it, failures go to the logger. */
  onError?(error: unknown): void;
}

export interface EngineSubscription {
  /** Resolves once each engine that was there has had its first call, and rejects if closed before. */
  readonly synced: Promise<void>;
  /** Waits up to 5 s for a call under way. */
  close(): Promise<void>;
}

interface Engines {
  pod(podIP: string): VllmPod | undefined;
  master(): MooncakeMaster | undefined;
}

/** Calls one set of callbacks until they have been told what the registry holds. It reconciles each slot separately. */
export class CallbackRunner {
  readonly #engines: Engines;
  readonly #callbacks: EngineCallbacks;
  readonly #log: Logger;
  readonly #synced = deferred<void>();
  readonly #toldPods = new Map<string, VllmPod>();
  readonly #queue = new ReconcileQueue({
    concurrency: 1,
    reconcile: (slot) => (slot === MASTER_SLOT ? this.#reconcileMaster() : this.#reconcilePod(slot)),
  });
  #toldMaster: MooncakeMaster | undefined;
  #closed = false;

  constructor(engines: Engines, slots: Iterable<string>, callbacks: EngineCallbacks, log: Logger) {
    this.#engines = engines;
    this.#callbacks = callbacks;
    this.#log = log;
    this.changed(slots);
    this.#queue.afterAttempts(this.#synced.resolve);
  }

  get synced(): Promise<void> {
    return this.#synced.promise;
  }

  changed(slots: Iterable<string>): void {
    for (const slot of slots) this.#queue.add(slot);
  }

  close(): Promise<void> {
    this.#closed = true;
    this.#synced.reject(new ClosedError("the subscription is closed"));
    return this.#queue.close();
  }

  async #reconcilePod(podIP: string): Promise<void> {
    const told = this.#toldPods.get(podIP);
    if (told && !agreeOn(["uid", "zmqPort"], told, this.#engines.pod(podIP))) {
      await this.#call(() => this.#callbacks.onRemoved?.(told));
      this.#toldPods.delete(podIP);
    }
    const pod = this.#engines.pod(podIP);
    if (!pod) return;
    if (!this.#toldPods.has(podIP)) await this.#call(() => this.#callbacks.onAdded?.(pod));
    else if (!agreeOn(["mooncake"], told, pod)) await this.#call(() => this.#callbacks.onResolutionChanged?.(pod));
    this.#toldPods.set(podIP, pod);
  }

  async #reconcileMaster(): Promise<void> {
    const master = this.#engines.master();
    if (agreeOn(["uid", "podIP", "httpPort", "rpcPort"], this.#toldMaster, master)) return;
    await this.#call(() => this.#callbacks.onMasterChanged?.(master));
    this.#toldMaster = master;
  }

  /** A call that throws a TerminalError counts as made, so that `onAdded` still follows a failed `onRemoved`. */
  async #call(callback: () => unknown): Promise<void> {
    try {
      if (!this.#closed) await callback();
    } catch (error) {
      void this.#report(error).catch((own) => logThrow(this.#log, "error", { cause: messageOf(own) }, "onError threw"));
      if (!(error instanceof TerminalError)) throw error;
    }
  }

  async #report(error: unknown): Promise<void> {
    if (this.#callbacks.onError) return this.#callbacks.onError(error);
    logThrow(this.#log, "warn", { cause: messageOf(error) }, "an engine callback failed");
  }
}

function agreeOn<Engine>(fields: readonly (keyof Engine)[], a: Engine | undefined, b: Engine | undefined): boolean {
  return fields.every((field) => dequal(a?.[field], b?.[field]));
}
