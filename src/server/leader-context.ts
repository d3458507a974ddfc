import type { KubeSource } from "../../internal/kube/kube-source.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import type { Term } from "../../internal/nats/publish/term.ts";
import type { TopicStates } from "../../internal/runtime/served-source.ts";
import type { Telemetry } from "../../internal/runtime/telemetry.ts";
import type { BusOptions } from "../settings/options.ts";

/** What a task of a source's leader is given. Each task is started anew for each term. */
export interface LeaderContext {
  readonly source: KubeSource;
  readonly topics: TopicStates;
  readonly options: BusOptions;
  readonly telemetry: Telemetry;
  /** Aborts when the term ends. */
  readonly signal: AbortSignal;
  /** Ask before each write: a process that wakes from a freeze may not have seen `signal` abort yet. */
  isLeading(): boolean;
  /** Shows a problem in the bus's status without making it unready, or with undefined, withdraws it. */
  report(task: string, problem: string | undefined): void;
  /** What each task last reported. */
  readonly problems: ReadonlyMap<string, string>;
  /** Absent where the bus has no NATS, and so leads its sources for as long as it runs. */
  readonly nats?: { readonly link: Link; readonly term: Term };
}
