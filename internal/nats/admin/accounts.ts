// What connects a tenant's own NATS account to the bus's account.

import type { Subjects } from "../../../api/subjects.ts";
import { MAX_WAIT_MS } from "../../../api/watch.ts";
import { leaderGrants, type Tenant } from "./permissions.ts";

/** NATS drops a reply that comes later than this, so it has to outlast the longest wait of the watch. */
const RESPONSE_THRESHOLD = `${(2 * MAX_WAIT_MS) / 1000}s`;

export interface AccountNames {
  readonly bus: string;
  readonly tenant: string;
}

interface Origin {
  readonly account: string;
  readonly subject: string;
}

/** In the form of nats-server's configuration. The exports are the bus's account's, and the imports the tenant's. */
export interface AccountLinks {
  readonly exports: readonly (
    | { readonly service: string; readonly accounts: readonly string[]; readonly response_threshold: string }
    | { readonly stream: string; readonly accounts: readonly string[] }
  )[];
  readonly imports: readonly ({ readonly service: Origin } | { readonly stream: Origin })[];
}

/** No other account can import these exports, and they hold nothing of JetStream or of another workspace. */
export function accountLinksOf(subjects: Subjects, tenant: Tenant, names: AccountNames): AccountLinks {
  const { publish: services, subscribe: streams } = leaderGrants(subjects, tenant);
  const accounts = [names.tenant];
  return {
    exports: [
      ...services.map((service) => ({ service, accounts, response_threshold: RESPONSE_THRESHOLD })),
      ...streams.map((stream) => ({ stream, accounts })),
    ],
    imports: [
      ...services.map((subject) => ({ service: { account: names.bus, subject } })),
      ...streams.map((subject) => ({ stream: { account: names.bus, subject } })),
    ],
  };
}
