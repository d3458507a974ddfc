import type { TopicName } from "../../api/topics.ts";
import { DEFAULTS } from "./defaults.ts";
import type { BusOptions } from "./options.ts";
import { flagOf } from "./schema.ts";

interface Dependency {
  readonly options: readonly (keyof BusOptions)[];
  isMet(options: BusOptions): boolean;
  /** What has to hold for the options to have an effect. */
  readonly need: string;
}

function topic(...names: TopicName[]): Omit<Dependency, "options"> {
  return {
    isMet: ({ topics = DEFAULTS.topics }) => names.some((name) => topics.includes(name)),
    need: `--topics has ${names.join(" or ")}`,
  };
}

const DEPENDENCIES: readonly Dependency[] = [
  { options: ["contractFields"], ...topic("events", "contracts") },
  { options: ["workersMode", "workersSelector"], ...topic("workers") },
  { options: ["enginesIntervalMs", "vllmSelector", "vllmZmqPortName", "mooncakeSelector"], ...topic("engines") },
  {
    options: ["mooncakeHttpPortName", "mooncakeRpcPortName", "mooncakeHttpPort", "mooncakeRpcPort"],
    ...topic("engines"),
  },
  {
    options: ["cacheIntervalMs", "cacheTokenFile"],
    isMet: ({ cacheSnapshotUrls = [] }) => cacheSnapshotUrls.length > 0,
    need: "--cache-snapshot-url is given",
  },
  {
    options: ["allowWrites", "leaseTtlMs", "goneTtlMs", "streamReplicas", "streamStorage", "streamMaxBytes"],
    isMet: ({ nats }) => nats !== undefined,
    need: "the bus is given nats",
  },
];

/** A sentence for each option that is set to other than its default, and that the other options leave without effect. */
export function idleOptions(given: BusOptions): string[] {
  const isChanged = (name: keyof BusOptions): boolean =>
    Boolean(given[name]) && given[name] !== (DEFAULTS as BusOptions)[name];
  return DEPENDENCIES.filter(({ isMet }) => !isMet(given)).flatMap(({ options, need }) =>
    options.filter(isChanged).map((name) => `${flagOf(name.replace(/Ms$/, ""))} has no effect unless ${need}`),
  );
}
