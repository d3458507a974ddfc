import * as z from "zod";
import { cacheFormat } from "./cache.ts";
import type { TopicFormat } from "./changes.ts";
import { contractsFormat, eventsFormat } from "./contracts.ts";
import { type Declared, type DeclaredData, declaredFormat } from "./declared.ts";
import { enginesFormat } from "./engines.ts";
import type { Traced } from "./traces.ts";
import { workersFormat } from "./workers.ts";

const formats = {
  events: eventsFormat,
  contracts: contractsFormat,
  workers: workersFormat,
  engines: enginesFormat,
  cache: cacheFormat,
};

/** The name of a built-in topic. */
export type TopicName = keyof typeof formats;

/** What decides the type of a topic's records: a built-in topic's name, or a declared topic's types. */
export type TopicType = TopicName | Declared<unknown, unknown>;

/** The `data` of a topic's messages. */
export type Data<Topic extends TopicType = TopicName> =
  Topic extends Declared<infer Main, infer Joined>
    ? DeclaredData<Main, Joined>
    : z.infer<(typeof formats)[Extract<Topic, TopicName>]["schema"]>;

/** A record's latest state. `key` is opaque, and the same for as long as the record keeps its name. */
export type Change<Topic extends TopicType = TopicName> = Data<Topic> & { key: string } & Traced;

export type AnyTopic = TopicName | Declared;
export type AnyData = Data<AnyTopic>;
export type AnyChange = Change<AnyTopic>;

export const BUILT_IN_TOPICS = Object.keys(formats) as [TopicName, ...TopicName[]];

export function isBuiltIn(topic: string): topic is TopicName {
  return Object.hasOwn(formats, topic);
}

/** As for the name of a Kubernetes resource. It needs no escaping in a subject, a URL or JSON. */
export const TOPIC_NAME = /^[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?$/;
export const TOPIC_NAME_RULE = "up to 63 lower-case letters, digits and hyphens, with a letter first";

export const topicSchema = z.string().regex(TOPIC_NAME, `must be a topic's name: ${TOPIC_NAME_RULE}`);

export function formatOf(topic: string): TopicFormat<AnyData> {
  return isBuiltIn(topic) ? formats[topic] : declaredFormat;
}

/** Makes something once for each built-in topic, and once for all the declared ones. */
export function forEachFormat<Value>(make: (format: TopicFormat<AnyData>) => Value): (topic: string) => Value {
  const builtIn = new Map<string, Value>(BUILT_IN_TOPICS.map((topic) => [topic, make(formats[topic])]));
  const declared = make(declaredFormat);
  return (topic) => builtIn.get(topic) ?? declared;
}

/** Release 0.1.0 promised that a list of `topics` names built-in topics alone, so reports list the declared ones beside it. */
export function splitDeclared<Item extends { readonly topic: string }>(
  items: readonly Item[],
): { topics: (Item & { topic: TopicName })[]; declared?: Item[] } {
  const topics = items.filter((item): item is Item & { topic: TopicName } => isBuiltIn(item.topic));
  const declared = items.filter(({ topic }) => !isBuiltIn(topic));
  return { topics, ...(declared.length > 0 && { declared }) };
}

export function allTopicsOf<Item>(lists: { topics: readonly Item[]; declared?: readonly Item[] | undefined }): Item[] {
  return [...lists.topics, ...(lists.declared ?? [])];
}
