import type { KubeSource } from "../../internal/kube/kube-source.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import type { Term } from "../../internal/nats/publish/term.ts";
import type { TopicStates } from "../../internal/runtime/served-source.ts";
import type { Telemetry } from "../../internal/runtime/telemetry.ts";
import type { BusOptions } from "../settings/options.ts";
import { pollCacheSnapshot } from "./cache.ts";
import { answerOperations } from "./operations.ts";
import { serveCommands } from "./writes.ts";

export interface DutyContext {
  readonly source: KubeSource;
  readonly topics: TopicStates;
  readonly options: BusOptions;
  readonly telemetry: Telemetry;
  /** Aborts when the term ends. */
  readonly signal: AbortSignal;
  /** Ask before each write: a process that wakes from a freeze may not have seen `signal` abort yet. */
  isLeading(): boolean;
  /** Shows a trouble in the bus's status without making it unready, or with undefined, withdraws it. */
  report(duty: string, problem: string | undefined): void;
  /** What each duty last reported. */
  readonly problems: ReadonlyMap<string, string>;
  /** Absent where the bus has no NATS, and so leads its sources for as long as it runs. */
  readonly nats?: { readonly link: Link; readonly term: Term };
}

/** What a source's leader alone does, beside publishing. Each is started anew for each term, and may return a promise of its end. */
export const DUTIES: readonly ((context: DutyContext) => unknown)[] = [
  serveCommands,
  answerOperations,
  pollCacheSnapshot,
];
