// What the processes of a world subscribe to. A subscription's id is its kind and its name: "stream all-events".
import { subjects } from "./broker.ts";
import { keyOf, type SubscriberKind } from "./history.ts";
import { CONTRACTS, TIERS, WORKSPACES } from "./writers.ts";

const [FIRST, SECOND, , LAST] = WORKSPACES;

const UNFILTERED = {
  "all-events": { topic: "events", glob: "**", workspaces: WORKSPACES },
  "all-contracts": { topic: "contracts", glob: "**", workspaces: WORKSPACES },
  "one-workspace": { topic: "events", workspaces: [FIRST] },
  "one-contract": {
    topic: "events",
    workspaces: [LAST],
    contractName: CONTRACTS[0],
    contract: keyOf(LAST, "contracts", CONTRACTS[0]),
  },
};
const FILTERED = { "one-tier": { topic: "events", workspaces: [LAST], tier: TIERS[0] } };
const GROUPS = {
  "wide-group": { ...UNFILTERED["all-events"], group: "wide" },
  "narrow-group": { ...UNFILTERED["one-workspace"], group: "narrow" },
  "tier-group": { ...FILTERED["one-tier"], group: "tier" },
};

/** Less than a long freeze or pause, so that members lose their records. */
const BRIEF = { isSlow: true, memberTimeoutMs: 2_000 };
/** More than a takeover, so that members keep their records through one. */
const PATIENT = { isSlow: true, memberTimeoutMs: 6_000 };
/** They stand beside the quick groups, since a slow group outlasts gones, and being told so excuses a missed one. */
const SLOW = {
  "wide-brief": { ...UNFILTERED["all-events"], ...BRIEF },
  "wide-patient": { ...UNFILTERED["all-events"], ...PATIENT },
  "narrow-brief": { ...UNFILTERED["one-workspace"], ...BRIEF },
  "narrow-patient": { ...UNFILTERED["one-workspace"], ...PATIENT },
};

export const SLOW_GROUPS = Object.keys(SLOW);
export const SLOW_SUBSCRIPTIONS = ofKind(
  "library",
  Object.fromEntries(Object.entries(SLOW).map(([group, fields]) => [`${group}-group`, { ...fields, group }])),
);
export const EMBEDDED_SUBSCRIPTIONS = ofKind("embedded", { ...UNFILTERED, ...FILTERED });
export const REMOTE_SUBSCRIPTIONS = {
  ...ofKind("library", { ...UNFILTERED, ...FILTERED, ...GROUPS }),
  ...ofKind("stream", UNFILTERED),
  ...ofKind("loop", {
    "one-workspace": { ...UNFILTERED["one-workspace"], subject: subjects.watch(FIRST, "events") },
    "one-tier": { ...FILTERED["one-tier"], subject: subjects.watch(LAST, "events") },
  }),
};

/** An informer moves to the other gateway when its watch ends. One has no such end, which would hide a stuck watch. */
const MOVING = { timeoutSeconds: 2 };
export const GATEWAY_SUBSCRIPTIONS = {
  ...ofKind("event-stream", { "one-workspace": UNFILTERED["one-workspace"], ...FILTERED }),
  ...ofKind("informer", {
    "one-workspace": UNFILTERED["one-workspace"],
    "one-tier": { ...FILTERED["one-tier"], ...MOVING },
    "one-cluster": { topic: "events", workspaces: [FIRST, SECOND], ...MOVING },
  }),
};

function ofKind(kind: SubscriberKind, byName: Record<string, object>): Record<string, object> {
  return Object.fromEntries(Object.entries(byName).map(([name, fields]) => [`${kind} ${name}`, { ...fields, kind }]));
}
