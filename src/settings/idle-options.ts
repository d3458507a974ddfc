import type { TopicName } from "../../api/topics.ts";
import type { Option, Prerequisite } from "../../internal/input/option-rules.ts";
import { builtInTopicsOf } from "./built-in-topics.ts";
import { type BusOptions, DEFAULTS, OPTIONS } from "./options.ts";
import { flagOf, keyOf } from "./schema.ts";

interface Condition {
  isMet(options: BusOptions): boolean;
  /** Ends the sentence "It has no effect unless". */
  readonly text: string;
}

function topic(...names: TopicName[]): Condition {
  return {
    isMet: (options) => names.some((name) => builtInTopicsOf(options).includes(name)),
    text: `--topics has ${names.join(" or ")}`,
  };
}

const PREREQUISITES: Readonly<Record<Prerequisite, Condition>> = {
  contracts: topic("events", "contracts"),
  workers: topic("workers"),
  engines: topic("engines"),
  snapshot: {
    isMet: ({ cacheSnapshotUrls = [] }) => cacheSnapshotUrls.length > 0,
    text: "--cache-snapshot-url is given",
  },
  nats: { isMet: ({ nats }) => nats !== undefined, text: "the bus is given nats" },
};

/** Returns a sentence for each option that differs from its default, but has no effect because of the other options. */
export function idleOptions(given: BusOptions): string[] {
  const changed = Object.entries<Option>(OPTIONS).filter(
    ([name]) => Reflect.get(given, name) && Reflect.get(given, name) !== Reflect.get(DEFAULTS, name),
  );
  return Object.entries(PREREQUISITES).flatMap(([prerequisite, { isMet, text }]) =>
    changed
      .filter(([, { needs }]) => needs === prerequisite && !isMet(given))
      .map(([name, option]) => `${flagOf(keyOf(name, option))} has no effect unless ${text}`),
  );
}
