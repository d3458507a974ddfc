import {
  API_SERVER,
  BARE_SERVER,
  GO_PEER,
  INFORMERS,
  LIMIT,
  NODE_PEER,
  OURS,
  RELEASE,
  SCALES,
  WRITING,
} from "./contenders.ts";

/** What is measured of each contender, in the order of its table. The counts are those of the full size. */
export const COMPARED = {
  sustained: "Sustained changes, a second",
  sustainedCpu: "CPU time for each change, µs",
  start: "Cold start, s",
  startSynced: "Cold start until a subscriber is synced, s",
  startCpu: "CPU time of the cold start, s",
  memory: "Peak memory, MiB",
  restart: "Restart with nothing changed, s",
  restartWrites: "Records that the restart publishes",
  fanOut: "Records republished for one contract, a second",
  latencyP50: "Write to subscriber, p50, ms",
  latencyP99: "Write to subscriber, p99, ms",
  burst: "A busy workspace's burst, ms",
  quietP99: "A quiet workspace meanwhile, p99, ms",
  replay: "Replay, records a second",
} as const;

export const SUBSCRIBERS = {
  crowdByWatch: "1,000 new subscribers sync through the watch, s",
  crowdByStream: "1,000 new subscribers sync through the stream, s",
  crowdUnsynced: "Subscribers of the stream that had not synced by then",
  crowdRequests: "Requests to the API server that new subscribers cause",
  resentAtReconnect: "Records sent again after a reconnect",
  resentAtStop: "Records sent again after the leader stops",
  resentAtCrash: "Records sent again after the leader crashes",
  failover: "A killed leader, until subscribers are synced, s",
  idleCpu: "10,000 idle subscribers: the leader's CPU, cores",
  idleUncollected: "Resident memory that they add, MB",
  idleMemory: "The same after a garbage collection, MB",
  idleHeap: "Live heap that they add, MB",
  slowLink: "200 subscriptions sync over 100 Mbit/s, s",
  slowLinkBytes: "Bytes on that link, MB",
  slowLinkRecordBytes: "Bytes of their records, MB",
} as const;

export const READERS = {
  readersSync: "1,000 new readers sync, s",
  readersServerCpu: "The servers' CPU time, s",
  readersOwnCpu: "The readers' CPU time, s",
} as const;

export const SCALE = {
  scaleStart: COMPARED.start,
  scaleMemory: COMPARED.memory,
  scaleHeap: "Live heap, MiB",
  scaleSubscriber: "A new subscriber syncs, ms",
  scaleSynced: "Takeover until synced, s",
  scaleReady: "Takeover until ready, s",
} as const;

export const SOURCES = {
  sourcesStart: COMPARED.start,
  sourcesWriterCpu: "A writer's CPU time for each change, µs",
  sourcesIdleCpu: "The idle leader's CPU time, ms",
  sourcesIdleBytes: "What it receives, kB",
} as const;

export const CLIENTS = {
  natsReplay: "Replay over NATS, records a second",
  gatewayReplay: "Replay through the gateway, records a second",
} as const;

export const GROWTH = {
  smallReplay: "Through the watch, small bus, ms",
  largeReplay: "Through the watch, tenfold bus, ms",
  smallBareReplay: "A bare consumer of the stream, small bus, ms",
  largeBareReplay: "A bare consumer of the stream, tenfold bus, ms",
} as const;

export const GROUPS = {
  groupOfOne: "A group of 1 member, records a second",
  groupOfFour: "A group of 4 members, records a second",
  groupOfOneRepeats: "Repeats with 1 member",
  groupOfFourRepeats: "Repeats with 4 members",
} as const;

export const JOIN = {
  joinStart: "Cold start with 100,000 pods and 2,000 nodes, s",
  joinMemory: "Peak memory with them, MiB",
  heartbeats: "Nodes' heartbeats, a second",
  heartbeatWrites: "Records that heartbeats publish",
} as const;

export const BUILDS = {
  buildSustained: COMPARED.sustained,
  buildStart: COMPARED.start,
  buildMemory: COMPARED.memory,
  buildFanOut: COMPARED.fanOut,
} as const;

export const GATEWAY = {
  streamResident: "10,000 open streams: resident memory for each, kB",
  streamCollected: "The same after a garbage collection, kB",
  streamLive: "Live heap and buffers for each, kB",
  tlsStreamResident: "Over TLS: resident memory for each, kB",
  tlsStreamCollected: "Over TLS: the same after a garbage collection, kB",
  tlsStreamLive: "Over TLS: live heap and buffers for each, kB",
  informersSync: "1,000 informers sync, s",
  informersServerCpu: "CPU time of all servers meanwhile, s",
  informersClientCpu: "CPU time of the informers themselves, s",
  informersFailures: "Their attempts that failed",
  informersReviews: "Reviews that the API server gets",
  informersRequests: "Other requests that it gets",
  callersP50: "One change to 1,000 callers, p50, ms",
  callersP99: "One change to 1,000 callers, p99, ms",
  callersCpu: "The server's CPU time for each change, ms",
  callersWholeP99: "From the API server's watch event, p99, ms",
  callersReads: "Reads from the bus for each change",
} as const;

export const CONSOLE = {
  consoleLoad: "Opening a table of 100,000 events, until synced, s",
  consoleHeap: "The tab's live heap with them, MB",
  consoleChanges: "Changes a second that it receives while it scrolls",
  consoleFrames: "Frames a second meanwhile",
  consoleFrameP50: "Time between frames, p50, ms",
  consoleFrameP99: "Time between frames, p99, ms",
  consoleFrameMost: "The longest time between frames, ms",
  consoleSearch: "From a search's keystroke to its frame, ms",
} as const;

export const MEASURES = {
  ...COMPARED,
  ...SUBSCRIBERS,
  ...READERS,
  ...SCALE,
  ...SOURCES,
  ...CLIENTS,
  ...GROWTH,
  ...GROUPS,
  ...JOIN,
  ...BUILDS,
  ...GATEWAY,
  ...CONSOLE,
};
export type Measure = keyof typeof MEASURES;

/** Each round's value, by measure and contender. */
export type Samples = Partial<Record<Measure, Record<string, number[]>>>;

export interface Results {
  readonly machine: string;
  readonly versions: { readonly node: string; readonly nats: string; readonly go?: string };
  readonly size: number;
  readonly samples: Samples;
}

type Figure = readonly [measure: Measure, contender?: string];

interface Target {
  readonly work: string;
  /** One median, or the ratio of two. */
  readonly of: readonly [Figure, Figure?];
  readonly bound: readonly ["at least" | "at most", number];
  /** What is judged of a figure's values, if not their median. */
  readonly summary?: (values: readonly number[]) => number;
}

const against = (measure: Measure, other: string): Target["of"] => [[measure], [measure, other]];
const speedOver = (measure: Measure, other: string): Target["of"] => [[measure, other], [measure]];
const tenfold = (measure: Measure): Target["of"] => [
  [measure, SCALES.whole],
  [measure, SCALES.tenth],
];

const TARGETS: readonly Target[] = [
  { work: "Sustained changes, to the Node peer's", of: against("sustained", NODE_PEER), bound: ["at least", 2] },
  { work: "Sustained changes, to the Go peer's", of: against("sustained", GO_PEER), bound: ["at least", 2] },
  { work: "Sustained changes, to the limit", of: against("sustained", LIMIT), bound: ["at least", 0.5] },
  { work: "Speed of a cold start, to the Node peer's", of: speedOver("start", NODE_PEER), bound: ["at least", 2] },
  { work: "Speed of a cold start, to the Go peer's", of: speedOver("start", GO_PEER), bound: ["at least", 1.5] },
  {
    work: "Speed until synced, to the Node peer's cold start",
    of: [["start", NODE_PEER], ["startSynced"]],
    bound: ["at least", 3],
  },
  { work: "Peak memory, to the Node peer's", of: against("memory", NODE_PEER), bound: ["at most", 0.333] },
  { work: "Records that a restart publishes", of: [["restartWrites"]], bound: ["at most", 0] },
  { work: "Time of a restart, to a cold start's", of: [["restart"], ["start"]], bound: ["at most", 1] },
  { work: "Republishing for one contract, to the limit", of: against("fanOut", LIMIT), bound: ["at least", 0.5] },
  { work: "Latency at p50, to a bare watch's", of: against("latencyP50", LIMIT), bound: ["at most", 1.25] },
  { work: "Latency at p99, to a bare watch's", of: against("latencyP99", LIMIT), bound: ["at most", 2] },
  { work: "A quiet workspace's p99, to the burst's time", of: [["quietP99"], ["burst"]], bound: ["at most", 0.05] },
  { work: "Replay, to a bare consumer's", of: against("replay", LIMIT), bound: ["at least", 0.9] },
  { work: "API requests that new subscribers cause", of: [["crowdRequests"]], bound: ["at most", 0] },
  { work: "A million records, to a tenth: cold start", of: tenfold("scaleStart"), bound: ["at most", 12] },
  { work: "The same: memory", of: tenfold("scaleMemory"), bound: ["at most", 10] },
  { work: "The same: a new subscriber", of: tenfold("scaleSubscriber"), bound: ["at most", 12] },
  { work: "The same: takeover until ready", of: tenfold("scaleReady"), bound: ["at most", 12] },
  {
    work: "What an idle leader receives, with writers to without",
    of: [
      ["sourcesIdleBytes", WRITING.three],
      ["sourcesIdleBytes", WRITING.none],
    ],
    bound: ["at most", 1.2],
  },
  {
    work: "Speed of 1,000 new subscribers, to the stream's",
    of: [["crowdByStream"], ["crowdByWatch"]],
    bound: ["at least", 8],
  },
  {
    work: "Speed of 1,000 new readers, to the API server's",
    of: speedOver("readersSync", API_SERVER),
    bound: ["at least", 5],
  },
  {
    work: "The slowest takeover, s",
    of: [["failover"]],
    bound: ["at most", 5],
    summary: (values) => percentile(values, 1),
  },
  { work: SUBSCRIBERS.resentAtReconnect, of: [["resentAtReconnect"]], bound: ["at most", 0] },
  { work: SUBSCRIBERS.resentAtStop, of: [["resentAtStop"]], bound: ["at most", 0] },
  { work: SUBSCRIBERS.resentAtCrash, of: [["resentAtCrash"]], bound: ["at most", 0] },
  {
    work: "Time of one workspace's replay, on a tenfold bus",
    of: [["largeReplay"], ["smallReplay"]],
    bound: ["at most", 1.2],
  },
  { work: "The leader's cores for 10,000 idle subscribers", of: [["idleCpu"]], bound: ["at most", 0.25] },
  { work: "The leader's memory for them, MB", of: [["idleUncollected"]], bound: ["at most", 100] },
  {
    work: "Bytes on a slow link, to the records'",
    of: [["slowLinkBytes"], ["slowLinkRecordBytes"]],
    bound: ["at most", 1.2],
  },
  { work: "Memory of a join of pods, to informers'", of: against("joinMemory", INFORMERS), bound: ["at most", 0.25] },
  { work: JOIN.heartbeatWrites, of: [["heartbeatWrites"]], bound: ["at most", 0] },
  { work: "Sustained changes, to the release's", of: against("buildSustained", RELEASE), bound: ["at least", 1] },
  { work: "Speed of a cold start, to the release's", of: speedOver("buildStart", RELEASE), bound: ["at least", 1] },
  { work: "Republishing, to the release's", of: against("buildFanOut", RELEASE), bound: ["at least", 1] },
  { work: "The gateway's memory for a stream without TLS, kB", of: [["streamResident"]], bound: ["at most", 40] },
  {
    work: "Speed of 1,000 informers, to the API server's",
    of: speedOver("informersSync", API_SERVER),
    bound: ["at least", 5],
  },
  { work: "API requests that they cause, other than reviews", of: [["informersRequests"]], bound: ["at most", 0] },
  { work: "p99 of 1,000 callers, to a bare server's", of: against("callersP99", BARE_SERVER), bound: ["at most", 2] },
  { work: "Reads from the bus for a change to them", of: [["callersReads"]], bound: ["at most", 1] },
];

export interface Verdict {
  readonly work: string;
  readonly target: string;
  /** Whether its scenario was run. */
  readonly isRun: boolean;
  /** Undefined if a scenario or a peer was not run. */
  readonly value?: number;
  readonly isLowerBound?: boolean;
  /** Undefined too if a lower bound leaves it open. */
  readonly met?: boolean;
}

export function verdicts(samples: Samples): Verdict[] {
  return TARGETS.map(({ work, of: [first, second], bound: [side, bound], summary = median }) => {
    const figure = ([measure, contender = OURS]: Figure): number => summary(samples[measure]?.[contender] ?? []);
    const verdict = { work, target: `${side} ${bound}`, isRun: first[0] in samples };
    const value = figure(first) / (second ? figure(second) : 1);
    if (Number.isNaN(value)) return verdict;
    const met = side === "at least" ? value >= bound : value <= bound;
    if (!isLowerBound(samples, first[0])) return { ...verdict, value, met };
    return { ...verdict, value, isLowerBound: true, met: value > bound ? met : undefined };
  });
}

/** Whether the clock was stopped before the work was done. */
export function isLowerBound(samples: Samples, measure: Measure): boolean {
  return measure === "crowdByStream" && median(samples.crowdUnsynced?.[OURS] ?? []) > 0;
}

/** NaN for no values. */
export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

/** By nearest rank. */
export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1] ?? Number.NaN;
}
