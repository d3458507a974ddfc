import type { Leadership } from "../../internal/kube/kube-source.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import type { Term } from "../../internal/nats/publish/term.ts";
import type { BusOptions } from "../settings/options.ts";

/** What a task of a source's leader is given. Each task is started anew for each term. */
export interface LeaderContext extends Leadership {
  readonly options: BusOptions;
  /** What each task last reported. */
  readonly problems: ReadonlyMap<string, string>;
  /** Absent where the bus has no NATS, and so leads its sources for as long as it runs. */
  readonly nats?: { readonly link: Link; readonly term: Term };
}
