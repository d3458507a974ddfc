import type { z } from "zod";
import { cacheFormat } from "./cache.ts";
import type { TopicFormat } from "./changes.ts";
import { contractsFormat, eventsFormat } from "./contracts.ts";
import { enginesFormat } from "./engines.ts";
import { workersFormat } from "./workers.ts";

const formats = {
  events: eventsFormat,
  contracts: contractsFormat,
  workers: workersFormat,
  engines: enginesFormat,
  cache: cacheFormat,
};

export type TopicName = keyof typeof formats;

/** The `data` of a topic's messages. */
export type Data<Topic extends TopicName = TopicName> = z.infer<(typeof formats)[Topic]["schema"]>;

/** A record's latest state. `key` is opaque, and the same for as long as the record keeps its name. */
export type Change<Topic extends TopicName = TopicName> = Data<Topic> & { key: string };

export const TOPIC_FORMATS: Readonly<Record<TopicName, TopicFormat<Data>>> = formats;
export const TOPIC_NAMES = Object.keys(formats) as [TopicName, ...TopicName[]];

export function isTopicName(text: string): text is TopicName {
  return Object.hasOwn(formats, text);
}
