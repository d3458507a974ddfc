import { GATEWAY_LIMITS } from "../../../api/gateway.ts";
import { childController, eachInSlices, every } from "../../../internal/async/index.ts";
import type { Transport } from "../../../internal/remote/transport.ts";
import { PageRequests } from "../../../internal/remote/watch/page-requests.ts";
import type { Metric, Telemetry } from "../../../internal/runtime/telemetry.ts";
import { Mirror, type MirrorAddress, mirrorId } from "./mirror.ts";
import { Users } from "./users.ts";

const MIRRORS: Metric = {
  name: "contractbus_gateway_mirrors",
  help: "Workspaces' topics that the gateway reads from the bus now.",
};
const RECORDS: Metric = { name: "contractbus_gateway_records", help: "Records and deletions that the gateway holds." };

const SWEEP_MS = 1_000;
/** No more than this many are kept without a caller. */
const MAX_IDLE = 2_000;

interface Kept {
  readonly mirror: Mirror;
  readonly users: Users;
  readonly closing: AbortController;
}

/** One mirror for each workspace and topic that callers read. It is dropped a while after the last has left. */
export class Mirrors {
  /** The one that was asked for longest ago comes first. */
  readonly #kept = new Map<string, Kept>();
  readonly #transport: Transport;
  readonly #requests: PageRequests;
  readonly #signal: AbortSignal;

  constructor(transport: Transport, telemetry: Telemetry, signal: AbortSignal) {
    this.#transport = transport;
    this.#requests = new PageRequests(transport);
    this.#signal = signal;
    const records = (): number => [...this.#kept.values()].reduce((sum, { mirror }) => sum + mirror.records, 0);
    telemetry.gauge(MIRRORS, () => this.#kept.size, signal);
    telemetry.gauge(RECORDS, records, signal);
    void every(SWEEP_MS, () => this.#sweep(), { signal, waitFirst: true });
  }

  /** The mirror is kept until `signal` aborts. */
  use(address: MirrorAddress, signal: AbortSignal): Mirror {
    signal.throwIfAborted();
    const id = mirrorId(address);
    const kept = this.#kept.get(id) ?? this.#start(address);
    this.#kept.delete(id);
    this.#kept.set(id, kept);
    kept.users.add(signal);
    return kept.mirror;
  }

  #start(address: MirrorAddress): Kept {
    const closing = childController(this.#signal);
    return {
      mirror: new Mirror(address, this.#transport, this.#requests, closing.signal),
      users: new Users(),
      closing,
    };
  }

  #sweep(): Promise<void> {
    let idle = 0;
    return eachInSlices([...this.#kept].reverse(), ([id, { mirror, users, closing }]) => {
      // A made-up name is never synced, and must not push out the mirrors that callers will come back to.
      const mayLinger = mirror.hasSynced && !users.isIdleFor(GATEWAY_LIMITS.lingerMs);
      if (!users.isIdleFor(0) || (mayLinger && ++idle <= MAX_IDLE)) return mirror.sweep();
      this.#kept.delete(id);
      closing.abort();
    });
  }
}
