// What is sent to each subject that a replica listens on. Message `index` of a flood is the same in every run.
import { MAX_SCOPE_QUESTION, STATUS_HEADERS } from "../../api/status.ts";
import { MAX_WAIT_MS, WATCH_LIMITS } from "../../api/watch.ts";
import { MEMBER_TIMEOUT, WORK_LIMITS } from "../../api/work.ts";
import { decodeCursor, encodeAckId, encodeCursor, type MemberCursor } from "../../internal/runtime/work/tokens.ts";
import { SOURCE, workspaceOf } from "../bench/input.ts";
import { subjects } from "./broker.ts";
import { contractName, eventName, NOISY } from "./tenants.ts";

/** The noisy workspace of every flood. */
export const FLOODED = { contracts: 100, events: 10_000 } as const;

export interface Message {
  readonly subject: string;
  /** Anything but text is sent as JSON. */
  readonly body?: string | object;
  readonly headers?: Readonly<Record<string, string>>;
}

export interface Flood {
  readonly about: string;
  readonly perSecond: number;
  /** The flood takes these in turn. Each is given the number of its own turn. */
  readonly messages: readonly ((index: number, cursor?: string) => Message)[];
  /** A watch request that is sent first, and whose page gives the messages their cursor. */
  readonly cursorFrom?: Message;
  /** Or the flooder first joins this group of the noisy workspace, and the messages get that member's cursor. */
  readonly joins?: string;
  /** So many groups of the noisy workspace, each with a member that is stuck, are there before the flood. */
  readonly stuckGroups?: number;
  /** The kinds of reply that show that the leader took the messages as meant. With none, nothing asks for a reply. */
  readonly replies: readonly string[];
  readonly mayRepair?: boolean;
}

const WATCH = subjects.watch(NOISY, "events");
const SOURCE_WATCH = subjects.sourceWatch(SOURCE, "events");
export const WORK = subjects.work(NOISY, "events");
const SOURCE_WORK = subjects.sourceWork(SOURCE, "events");
const GROUPS = subjects.groups(NOISY);
const SOURCE_GROUPS = subjects.sourceGroups(SOURCE);
const STATUS = subjects.status(NOISY, "events");
const SOURCE_STATUS = subjects.sourceStatus(SOURCE, "events");
const EXPLAIN = subjects.explain(NOISY, "events");
const FORGET = subjects.sourceForget(SOURCE);
const CREATE = subjects.command(NOISY, "create");

/** Every subject whose messages have a body that the leader reads. */
const READ_SUBJECTS = [
  WATCH,
  SOURCE_WATCH,
  WORK,
  SOURCE_WORK,
  GROUPS,
  SOURCE_GROUPS,
  STATUS,
  SOURCE_STATUS,
  EXPLAIN,
  FORGET,
  CREATE,
  subjects.replicas,
  subjects.written,
];

const MALFORMED = ["{", "null", "[]", "\u0000\uffff", '{"cursor":7,"name":{},"workspaces":3}', "[".repeat(2_000)];

/** Each is just under the server's `max_payload`, and costly to parse in its own way. */
const LARGE = [
  JSON.stringify({ name: "x".repeat(1_000_000) }),
  JSON.stringify(Object.fromEntries(Array.from({ length: 80_000 }, (_, index) => [`k${index}`, 0]))),
  JSON.stringify({ workspaces: Array(300_000).fill(0), candidates: Array(150_000).fill(0) }),
  `${"[".repeat(500_000)}${"]".repeat(500_000)}`,
];

const anEvent = (index: number): string => eventName(index % FLOODED.events);
const aContract = (index: number): string => contractName(index % FLOODED.contracts);
const unknown = (index: number): string => workspaceOf(`nobody-${index}`);
const call = (name: string): string => `$JS.API.STREAM.${name}.${subjects.stream}`;

function toEverySubject(bodies: readonly string[]): Flood["messages"] {
  return READ_SUBJECTS.map((subject) => (index) => ({ subject, body: bodies[index % bodies.length] }));
}

/** As many requirements as the limit allows. All of them hold for every record, so none cuts the matching short. */
function longSelector(requirement: (term: number) => string): string {
  const terms = Math.floor(WATCH_LIMITS.selectorLength / (requirement(999).length + 1));
  return Array.from({ length: terms }, (_, term) => requirement(term)).join(",");
}

const GROUP = "billing";
const cursorOf = (text = ""): MemberCursor => decodeCursor(text) as MemberCursor;

/** The request of a member that no leader has given an id, and that asks to be kept for as long as can be. */
function madeUpMember(id: string, cursor: string | undefined, more: object, subject = WORK): Message {
  const timeoutMs = MEMBER_TIMEOUT.mostMs;
  const own = encodeCursor({ ...cursorOf(cursor), member: id, timeoutMs, reply: 1e14 });
  return { subject, body: { group: GROUP, cursor: own, timeoutMs, waitMs: 0, ...more } };
}

/** Attempts at records that do not exist, as if an earlier leader had handed them out. */
function madeUpAttempts(stem: string, cursor: string | undefined, count: number, keyLength: number): string[] {
  const { generation } = cursorOf(cursor);
  return Array.from({ length: count }, (_, index) => {
    const key = `${NOISY} ${stem}-${index}-`.padEnd(keyLength, "x");
    return encodeAckId({ leader: "earlier", reply: 1, generation, sequence: 1, key });
  });
}

export const FLOODS: Record<string, Flood> = {
  "watch-replays": {
    about: "first pages of the watch, of a workspace and of its source",
    perSecond: 10_000,
    messages: [
      () => ({ subject: WATCH }),
      () => ({ subject: SOURCE_WATCH }),
      (index) => ({ subject: WATCH, body: { cursor: `damaged-${index}` } }),
    ],
    replies: ["page"],
  },
  "watch-filters": {
    about: "watch requests, each with a filter of its own",
    perSecond: 10_000,
    messages: [
      (index) => ({ subject: WATCH, body: { labels: `tier=t${index}` } }),
      (index) => ({ subject: WATCH, body: { fields: `event.spec.tag!=t${index}`, maxBytes: 2_000 } }),
      (index) => ({ subject: WATCH, body: { shard: `${index % 1_000}/${1_000 + (index % 7)}` } }),
      (index) => ({ subject: WATCH, body: { name: eventName(index) } }),
      (index) => ({ subject: WATCH, body: { contract: contractName(index), maxBytes: 2_000 } }),
      (index) => ({ subject: SOURCE_WATCH, body: { workspaces: `**/*${index}*` } }),
    ],
    replies: ["page"],
  },
  "watch-selectors": {
    about: "watch requests with selectors of the greatest length, each different",
    perSecond: 2_000,
    messages: [
      (index) => ({ subject: WATCH, body: { labels: longSelector((term) => `!k${index}-${term}`) } }),
      (index) => ({ subject: WATCH, body: { fields: longSelector((term) => `event.spec.k${term}!=${index}`) } }),
      (index) => ({ subject: SOURCE_WATCH, body: { workspaces: `${"**n".repeat(140)}${index}` } }),
    ],
    replies: ["page"],
  },
  "watch-long-polls": {
    about: "watch requests that have nothing to tell, and ask to be held for as long as can be",
    perSecond: 10_000,
    messages: [(_, cursor) => ({ subject: WATCH, body: { name: "absent", cursor, waitMs: MAX_WAIT_MS } })],
    cursorFrom: { subject: WATCH, body: { name: "absent" } },
    replies: ["rate-limited"],
  },
  "watch-unknown": {
    about: "watch requests for workspaces and topics that do not exist, each different",
    perSecond: 20_000,
    messages: [
      (index) => ({ subject: subjects.watch(unknown(index), "events") }),
      (index) => ({ subject: subjects.watch(unknown(index), "contracts"), body: { labels: "tier=gold" } }),
      (index) => ({ subject: subjects.watch(`elsewhere/${index}`, "events") }),
      (index) => ({ subject: `${WATCH}-${index}` }),
      (index) => ({ subject: `${WATCH}_${index}` }),
    ],
    replies: ["page", "invalid"],
  },
  "work-first": {
    about: "first requests for work, of a workspace, of its source and of workspaces that do not exist",
    perSecond: 20_000,
    messages: [
      (index) => ({ subject: WORK, body: { group: `g${index}` } }),
      (index) => ({ subject: WORK, body: { group: GROUP, labels: `tier=t${index}` } }),
      (index) => ({ subject: SOURCE_WORK, body: { group: GROUP, workspaces: `**/*${index}*` } }),
      (index) => ({ subject: subjects.work(unknown(index), "events"), body: { group: GROUP } }),
    ],
    replies: ["work"],
  },
  "work-members": {
    about: "requests for work from made-up members of one group, each different",
    perSecond: 10_000,
    messages: [(index, cursor) => madeUpMember(`m${index}`, cursor, { concurrency: WORK_LIMITS.concurrency })],
    joins: GROUP,
    replies: ["work", "rate-limited"],
  },
  "work-groups": {
    about: "requests for work for made-up groups, each different: plain, filtered and on a glob",
    perSecond: 5_000,
    messages: [
      (index, cursor) => madeUpMember("m", cursor, { group: `g${index}` }),
      (index, cursor) => madeUpMember("m", cursor, { labels: `!k${index}` }),
      (index, cursor) => madeUpMember("m", cursor, { group: `g${index}`, workspaces: "**" }, SOURCE_WORK),
    ],
    joins: GROUP,
    replies: ["work", "rate-limited"],
  },
  "work-large-bodies": {
    about: "requests for work of nearly the greatest size, with made-up records held and finished, and long errors",
    perSecond: 150,
    messages: [
      (index, cursor) =>
        madeUpMember(`a${index}`, cursor, {
          holding: madeUpAttempts(`held-${index}`, cursor, WORK_LIMITS.concurrency, 200),
          finished: madeUpAttempts(`done-${index}`, cursor, WORK_LIMITS.concurrency, 200).map((ackId) => ({ ackId })),
        }),
      (index, cursor) =>
        madeUpMember(`b${index}`, cursor, { holding: madeUpAttempts(`long-${index}`, cursor, 330, 1_500) }),
      (index, cursor) =>
        madeUpMember(`c${index}`, cursor, {
          finished: madeUpAttempts(`failed-${index}`, cursor, 1, 0).map((ackId) => ({
            ackId,
            error: "x".repeat(WORK_LIMITS.requestBytes - 1_000),
          })),
        }),
    ],
    joins: GROUP,
    replies: ["work"],
  },
  "work-long-polls": {
    about: "requests for work that have none to get, and ask to be held for as long as can be",
    perSecond: 10_000,
    messages: [
      (index, cursor) => madeUpMember(`m${index}`, cursor, { concurrency: 0, waitMs: MAX_WAIT_MS }),
      (_, cursor) => madeUpMember("same", cursor, { concurrency: 0, waitMs: MAX_WAIT_MS }),
    ],
    joins: GROUP,
    replies: ["work", "rate-limited"],
  },
  groups: {
    about: "requests for reports on 30 stuck groups, of a workspace, of its source and of one record",
    perSecond: 10_000,
    messages: [
      () => ({ subject: GROUPS }),
      (index) => ({ subject: SOURCE_GROUPS, body: { after: (index % 16).toString(16) } }),
      (index) => ({ subject: GROUPS, body: { record: { workspace: NOISY, topic: "events", name: anEvent(index) } } }),
      (index) => ({ subject: subjects.groups(unknown(index)) }),
    ],
    // On nats-server 2.9.10 the list of consumers stalls the leader's connection, for about 8 ms a group with this backlog.
    stuckGroups: 30,
    replies: ["groups", "refusal"],
  },
  topics: {
    about: "questions about the topics, of a workspace, of its source and of workspaces that do not exist",
    perSecond: 20_000,
    messages: [
      () => ({ subject: subjects.topics(NOISY) }),
      () => ({ subject: subjects.sourceTopics(SOURCE) }),
      (index) => ({ subject: subjects.topics(unknown(index)) }),
    ],
    replies: ["topics"],
  },
  "status-turns": {
    about: "status requests, each asking for a turn",
    perSecond: 30_000,
    messages: [() => ({ subject: STATUS, headers: { [STATUS_HEADERS.turn]: "wanted" } })],
    replies: ["status"],
  },
  "status-filters": {
    about: "status requests by contract, for unknown workspaces and nodes, and for the source",
    perSecond: 20_000,
    messages: [
      (index) => {
        const filter = subjects.stateFilter({ workspace: NOISY, topic: "events", category: aContract(index) });
        return { subject: STATUS, headers: { [STATUS_HEADERS.filter]: filter } };
      },
      (index) => ({ subject: subjects.status(unknown(index), "events"), headers: { [STATUS_HEADERS.turn]: "wanted" } }),
      (index) => ({ subject: STATUS, headers: { [STATUS_HEADERS.node]: `node-${index}` } }),
      () => ({ subject: SOURCE_STATUS }),
    ],
    replies: ["status"],
  },
  scope: {
    about: "questions about which workspaces are served, each with as many names as it may have",
    perSecond: 5_000,
    messages: [
      (index) => ({
        subject: SOURCE_STATUS,
        body: { workspaces: Array.from({ length: MAX_SCOPE_QUESTION }, (_, name) => `elsewhere/${index}-${name}`) },
      }),
    ],
    replies: ["scope"],
  },
  explain: {
    about: "requests of explain, for records and workspaces that exist and that do not",
    perSecond: 20_000,
    messages: [
      (index) => ({ subject: EXPLAIN, body: { name: anEvent(index) } }),
      (index) => ({ subject: EXPLAIN, body: { name: `absent-${index}` } }),
      (index) => ({ subject: subjects.explain(NOISY, "contracts"), body: { name: aContract(index) } }),
      (index) => ({ subject: subjects.explain(unknown(index), "events"), body: { name: "absent" } }),
    ],
    replies: ["explanation"],
  },
  report: {
    about: "requests for the source's report",
    perSecond: 20_000,
    messages: [() => ({ subject: subjects.sourceReport(SOURCE) })],
    replies: ["report"],
  },
  forget: {
    about: "requests to forget, real and dry, some with a thousand globs",
    perSecond: 3_000,
    messages: [
      () => ({ subject: FORGET, body: {} }),
      () => ({ subject: FORGET, body: { dryRun: true } }),
      (index) => ({
        subject: FORGET,
        body: { workspaces: Array.from({ length: 1_000 }, (_, glob) => `**/${index}-${glob}*`) },
      }),
    ],
    replies: ["forgotten"],
  },
  commands: {
    about: "writes of each kind, far past a workspace's rate",
    perSecond: 20_000,
    messages: [
      (index) => ({ subject: CREATE, body: { name: `made-${index}`, spec: { tag: "ssh" } } }),
      (index) => ({ subject: subjects.command(NOISY, "apply"), body: { name: `applied-${index}`, spec: {} } }),
      (index) => ({ subject: subjects.command(NOISY, "set-status"), body: { name: `absent-${index}`, status: {} } }),
      (index) => ({
        subject: subjects.command(NOISY, "set-owner"),
        body: { name: `absent-${index}`, contract: { name: aContract(index), uid: "1" } },
      }),
      (index) => ({ subject: subjects.command(NOISY, "delete"), body: { name: anEvent(index) } }),
    ],
    replies: ["event", "rate-limited"],
  },
  "commands-unknown": {
    about: "writes to workspaces that do not exist, each different, in this source and in none",
    perSecond: 10_000,
    messages: [
      (index) => ({ subject: subjects.command(unknown(index), "delete"), body: { name: "absent" } }),
      (index) => ({ subject: subjects.command(`elsewhere/${index}`, "delete"), body: { name: "absent" } }),
    ],
    replies: ["unavailable"],
  },
  discovery: {
    about: "requests to $SRV, and other leaders' questions: whether the source takes writes, and what it wrote",
    perSecond: 30_000,
    messages: [
      ...["$SRV.PING", "$SRV.INFO", `$SRV.STATS.${subjects.bus}`, subjects.sourceWrites(SOURCE)].map(
        (subject) => () => ({ subject }),
      ),
      (index) => ({ subject: subjects.written, body: { epoch: `e${index}`, sources: [], first: 1, count: 2 ** 20 } }),
    ],
    replies: ["service", "empty"],
  },
  malformed: {
    about: "bodies that are no request, on every subject",
    perSecond: 20_000,
    messages: toEverySubject(MALFORMED),
    replies: ["invalid", "refusal"],
  },
  "large-bodies": {
    about: "bodies of 1 MB, on every subject",
    perSecond: 50,
    messages: toEverySubject(LARGE),
    replies: ["too-large", "refusal"],
  },
  announcements: {
    about: "announcements of replicas that do not exist, each valid for a day",
    perSecond: 20_000,
    messages: [
      (index) => ({
        subject: subjects.replicas,
        body: { id: `replica-${index}`, candidates: [SOURCE], leading: index % 3, validMs: 86_400_000 },
      }),
    ],
    replies: [],
  },
  removals: {
    about: "requests to JetStream that the leader overhears, and that remove nothing",
    perSecond: 1_000,
    messages: [
      (index) => ({ subject: call("PURGE"), body: { filter: `${subjects.bus}.state.nobody-${index}.contracts.a` } }),
      (index) => ({ subject: call("MSG.DELETE"), body: { seq: 1e12 + index } }),
      // The server refuses to delete a stream at a request that has a body, and to restore one that exists.
      () => ({ subject: call("DELETE"), body: { refused: true } }),
      () => ({ subject: call("RESTORE"), body: { config: { name: subjects.stream } } }),
    ],
    replies: ["jetstream"],
    // The leader cannot tell that nothing was removed, so it replaces the epoch.
    mayRepair: true,
  },
  "foreign-writes": {
    about: "messages on state subjects: of records, of no record, and of no source",
    perSecond: 3_000,
    messages: [
      (index) => {
        const address = { workspace: NOISY, category: aContract(index), name: anEvent(index) };
        return { subject: subjects.state({ ...address, topic: "events" }), body: "{}" };
      },
      (index) => ({ subject: subjects.state({ workspace: NOISY, topic: "contracts", name: `forged-${index}` }) }),
      (index) => ({ subject: subjects.state({ workspace: `elsewhere/${index}`, topic: "contracts", name: "forged" }) }),
    ],
    replies: ["stored"],
    mayRepair: true,
  },
};
