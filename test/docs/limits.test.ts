// The table of limits in docs/reliability.md, held against the constants of the source.
import { expect, it } from "vitest";
import { COMMAND_LIMITS } from "../../api/commands.ts";
import { MAX_OBJECT_DEPTH } from "../../api/kubernetes.ts";
import { MAX_WORKSPACE_TOKEN_LENGTH } from "../../api/subjects.ts";
import { WATCH_LIMITS } from "../../api/watch.ts";
import { WORK_LIMITS } from "../../api/work.ts";
import { MAX_REPLY_LENGTH } from "../../internal/kube/http/api-client.ts";
import { WRITES_PER_WORKSPACE } from "../../internal/nats/commands/service.ts";
import { MAX_HEADER_BYTES } from "../../internal/nats/connection/messages.ts";
import { CREATIONS, JETSTREAM_CALLS, ROUTINE_CHECKS } from "../../internal/nats/dispatch/led-groups.ts";
import { MAX_MATCHED_KEYS } from "../../internal/nats/dispatch/stored-states.ts";
import { LEASE_TIMING, pauseAfterMsOf } from "../../internal/nats/election/lease.ts";
import { ANNOUNCEMENTS } from "../../internal/nats/election/replicas.ts";
import { WINDOW } from "../../internal/nats/publish/publisher.ts";
import { UNACKNOWLEDGED_BYTES } from "../../internal/nats/publish/writer.ts";
import { REFUSALS } from "../../internal/nats/requests/endpoint.ts";
import { ADMIN_REQUESTS, STATUS_REQUESTS, WRITE_REQUESTS } from "../../internal/nats/requests/limits.ts";
import { RESERVE, WORKSPACES_AT_THEIR_LIMIT } from "../../internal/nats/requests/shares.ts";
import { BATCH } from "../../internal/nats/services/turns.ts";
import { OVERLAP } from "../../internal/runtime/watch/view-set.ts";
import { MAX_BODY_BYTES } from "../../src/server/admin-requests.ts";
import { HTTP_LIMITS } from "../../src/server/http-limits.ts";
import { DEFAULTS } from "../../src/settings/options.ts";
import { PAGES } from "./pages.ts";

const UNITS = { KiB: 2 ** 10, MiB: 2 ** 20, s: 1_000, min: 60_000, h: 3_600_000 };

/** By what is limited: the figures of the second column, in bytes and milliseconds. */
function documented() {
  const { prose } = PAGES.find(({ path }) => path === "docs/reliability.md");
  const [section] = prose.split("## Limits\n")[1].split(/^#/m);
  const figuresIn = (text: string) =>
    Array.from(
      text.matchAll(/(\d(?:[\d,]*\d)?)(?: (KiB|MiB|s|min|h)\b)?/g),
      ([, digits, unit]) => Number(digits.replaceAll(",", "")) * (UNITS[unit] ?? 1),
    );
  const rows = section.matchAll(/^\| (.*?) \| (.*?) \|.*\n(?!\|-)/gm);
  return Object.fromEntries(Array.from(rows, ([, what, limit]) => [what, figuresIn(limit)]));
}

const rate = ({ burst, perSecond }) => [burst, perSecond];
const waiting = (limits) => [limits.waiting, limits.waitingBytes];

it("gives the figure of each limit", () => {
  expect(documented()).toMatchObject({
    "An object's nesting": [MAX_OBJECT_DEPTH],
    "A workspace's name": [MAX_WORKSPACE_TOKEN_LENGTH],
    "Time without a renewal": [LEASE_TIMING.pause * 100, pauseAfterMsOf(2_000)],
    "Time until the lease lapses": [LEASE_TIMING.hold * 100, DEFAULTS.leaseTtlMs],
    "How long a gone waits for a consumer": [DEFAULTS.goneTtlMs],
    "Writes on their way to the stream": [WINDOW, UNACKNOWLEDGED_BYTES],
    "Status: requests that wait": waiting(STATUS_REQUESTS),
    Groups: [WORK_LIMITS.groups],
    "Groups: members": [WORK_LIMITS.members, WORKSPACES_AT_THEIR_LIMIT, 1, 1 / RESERVE],
    "Groups: records that are held": [WORK_LIMITS.concurrency, WORK_LIMITS.held],
    "Groups: records whose attempts and last error are remembered": [WORK_LIMITS.remembered, WORK_LIMITS.errorLength],
    "Groups: records that are known to match `labels` or `fields`": [MAX_MATCHED_KEYS],
    "Groups: calls to JetStream at a time": [JETSTREAM_CALLS, CREATIONS],
    "Groups: checks of consumers that seem sound": rate(ROUTINE_CHECKS),
    "Work: a request's JSON": [WORK_LIMITS.requestBytes],
    "Work: requests that are held": waiting(WORK_LIMITS),
    "Work: rate": rate(WORK_LIMITS),
    "Status: rate": rate(STATUS_REQUESTS),
    "Status: replays of the stream that begin at once": [BATCH.turns, BATCH.turnsOfOneLane],
    "Writes: a request's JSON": [COMMAND_LIMITS.bytes, COMMAND_LIMITS.depth],
    "Writes: requests that wait": [...waiting(WRITE_REQUESTS), WRITES_PER_WORKSPACE],
    "Writes: rate": rate(COMMAND_LIMITS),
    "Writes: rate, with those that are refused": rate(WRITE_REQUESTS),
    "Writes: time for one": [COMMAND_LIMITS.deadlineMs, expect.any(Number)],
    "`status`, `explain`, `forget`: a request's JSON": [MAX_BODY_BYTES],
    "`status`, `explain`, `groups`, `forget`: requests that wait": waiting(ADMIN_REQUESTS),
    "`status`, `explain`, `groups`, `forget`: rate": rate(ADMIN_REQUESTS),
    "Requests of one kind that wait, in all workspaces together": [WORKSPACES_AT_THEIR_LIMIT],
    "Refusals of requests": rate(REFUSALS),
    "A message's headers": [MAX_HEADER_BYTES],
    "Replicas' announcements": [ANNOUNCEMENTS.perSecond, ANNOUNCEMENTS.bytes, ANNOUNCEMENTS.peers],
    "HTTP: connections": [HTTP_LIMITS.connections],
    "HTTP: unanswered requests on one connection": [HTTP_LIMITS.pipelined],
    "A page of a list from the API server": [expect.any(Number), MAX_REPLY_LENGTH],
    "Watch: records that those filters select together": [OVERLAP.slots, OVERLAP.timesTheLargest],
  });
});

it("gives every limit of the watch", () => {
  const rows = Object.entries(documented()).filter(([what]) => /^Watch: (?!records that)/.test(what));
  expect(rows.flatMap(([, figures]) => figures)).toEqual(
    [
      "requestBytes",
      "selectorLength",
      "waiting",
      "waitingBytes",
      "burst",
      "perSecond",
      "selectors",
      "selectorsLength",
      "turnMs",
      "pageBytes",
      "bytesInFlight",
      "historyMs",
      "deletions",
    ].map((name) => WATCH_LIMITS[name]),
  );
  expect(rows.flatMap(([, figures]) => figures)).toHaveLength(Object.keys(WATCH_LIMITS).length);
});
