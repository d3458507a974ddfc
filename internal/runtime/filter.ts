import { hash } from "node:crypto";
import { SelectorError } from "../../api/errors.ts";
import { TOPIC_FORMATS, type TopicName } from "../../api/topics.ts";
import { WATCH_LIMITS } from "../../api/watch.ts";
import { LabelSelector } from "./label-selector.ts";

/** The filters as their user wrote them. */
export interface FilterOptions {
  /** A Kubernetes label selector on the record's main object, such as `tier=gold,env in (prod,stage)`. */
  labels?: string | undefined;
  /** A Kubernetes field selector on any path of the record, such as `event.spec.direction=inbound`. */
  fields?: string | undefined;
  /** One of several disjoint shares of the records: `2/5` is the third of five. */
  shard?: string | undefined;
}

/** Gives a top-level field of a record's `data`, so that only the fields that a filter reads need be parsed. */
export type FieldReader = (field: string) => unknown;

type Test = (key: string, read: FieldReader) => boolean;

/** Selects a topic's records by their labels, their fields and their shard. */
export class Filter {
  /** Only the filters that were given. */
  readonly options: FilterOptions;
  readonly #tests: readonly Test[];

  private constructor(options: FilterOptions, tests: readonly Test[]) {
    this.options = options;
    this.#tests = tests;
  }

  /** Undefined if the options select every record. Throws a SelectorError if one is malformed or too long. */
  static parse(topic: TopicName, { labels, fields, shard }: FilterOptions): Filter | undefined {
    for (const text of [labels, fields]) {
      if ((text?.length ?? 0) > WATCH_LIMITS.selectorLength) throw new SelectorError("too-large", "too long");
    }
    const tests: Test[] = [];
    if (shard !== undefined) {
      const [index, count] = shard.split("/").map(Number);
      tests.push((key) => hash("sha256", key, "buffer").readUInt32BE() % (count ?? 1) === index);
    }
    if (labels) {
      const selector = LabelSelector.parse(labels);
      const path = TOPIC_FORMATS[topic].labels ?? [];
      tests.push((_, read) => selector.matches(Object(valueAt(read, path))));
    }
    for (const term of fields ? fields.split(",") : []) {
      const [path = "", operator, value] = term.split(/(!=|==?)/);
      tests.push((_, read) => (String(valueAt(read, path.split(".")) ?? "") === value) !== (operator === "!="));
    }
    return tests.length > 0 ? new Filter({ labels, fields, shard }, tests) : undefined;
  }

  matches(key: string, read: FieldReader): boolean {
    return this.#tests.every((test) => test(key, read));
  }
}

function valueAt(read: FieldReader, [field = "", ...rest]: readonly string[]): unknown {
  return rest.reduce((value, name) => Object(value)[name], read(field));
}
