// What a subscriber or a writer needs of the way to the bus, be that NATS or a gateway.
import { ContractBusError } from "../../api/errors.ts";
import type { Status } from "../../api/status.ts";
import type { Glob } from "../../api/workspaces.ts";
import type { Selector } from "../runtime/feed.ts";
import type { Logger } from "../runtime/telemetry.ts";

export type Staleness = Omit<Extract<Status, { type: "stale" }>, "type" | "source">;

/** What a request asks for, and of which leader: that of the workspace, or with a glob that of `source`. */
export type Route =
  | {
      readonly to: "watch" | "work" | "status";
      readonly workspace: string | Glob;
      readonly source?: string | undefined;
      readonly topic: string;
    }
  | { readonly to: "topics"; readonly workspace: string | Glob; readonly source?: string | undefined }
  | { readonly to: "explain"; readonly workspace: string; readonly topic: string }
  | {
      readonly to: "write";
      readonly workspace: string;
      readonly verb: string;
      readonly traceparent?: string | undefined;
    };

export interface Reply {
  readonly data: Uint8Array;
  readonly headers?: { get(name: string): string | null } | undefined;
}

export interface RequestOptions {
  readonly timeoutMs: number;
  /** Once this has settled nobody waits for the reply, so the transport may drop the request. */
  readonly until?: Promise<unknown> | undefined;
}

export interface Transport {
  readonly log: Logger;
  /** The largest body that a request may have. */
  readonly maxPayload: number;
  /** Set if no more than so many requests of the watch may be held at once. The other subscriptions then poll. */
  readonly mostHeld?: number | undefined;
  /** Set while no request can be sent. */
  readonly outage: Staleness | undefined;
  /** Calls `listener` when an outage begins or ends, until `signal` aborts. */
  onConnectivity(listener: (outage: Staleness | undefined) => void, signal: AbortSignal): void;
  /** Rejects with a RequestFailure, or with a CommandError if the request is refused on its way. */
  request(route: Route, body: string, options: RequestOptions): Promise<Reply>;
  /** Settles once the replies that were on their way have arrived, however slow the network is. */
  flush(): Promise<void>;
  /** The sources that the glob reaches. Rejects as `request` does. */
  listSources(glob: Glob): Promise<string[]>;
  /** Whether a source that is not listed has been forgotten, rather than lost. A gateway tells neither this nor the next. */
  isForgotten?(source: string): Promise<boolean>;
  /** Calls `listener` with each workspace that `forget` announces, until `signal` aborts. */
  onForgotten?(selector: Selector, listener: (workspace: string) => void, signal: AbortSignal): void;
}

/**
 * `denied`: the credential may not make the request. `unsent`: it is certain to have reached no leader.
 * After `timeout` and `lost`, a leader may have acted on it.
 */
export type FailureKind = "denied" | "unsent" | "timeout" | "lost";

/** A request got no reply from a leader. */
export class RequestFailure extends ContractBusError {
  readonly kind: FailureKind;
  /** Whether the message says more than that no leader answered, and so is worth passing on. */
  readonly isExplained: boolean;

  constructor(kind: FailureKind, message: string, options: ErrorOptions & { isExplained?: boolean } = {}) {
    super(message, options);
    this.kind = kind;
    this.isExplained = options.isExplained ?? true;
  }
}

export function hasFailedAs(kind: FailureKind, error: unknown): error is RequestFailure {
  return error instanceof RequestFailure && error.kind === kind;
}
