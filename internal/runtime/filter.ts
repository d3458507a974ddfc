import { SelectorError } from "../../api/errors.ts";
import { formatOf } from "../../api/topics.ts";
import { WATCH_LIMITS } from "../../api/watch.ts";
import { type FieldReader, FieldSelector, valueAt } from "./field-selector.ts";
import { LabelSelector, LEGAL_LABELS } from "./label-selector.ts";
import { pathCheckOf } from "./record-paths.ts";
import { Shard } from "./shard.ts";

export type { FieldReader };

/** A record must match each filter that is given. */
export interface FilterOptions {
  /** A Kubernetes label selector on the record's main object, such as `tier=gold,env in (prod,stage)`. */
  labels?: string | undefined;
  /** A Kubernetes field selector on any path of the record, such as `event.spec.direction=inbound`. */
  fields?: string | undefined;
  /** One of several disjoint shares of the records: `2/5` is the third of five. */
  shard?: string | undefined;
}

type FilterName = keyof FilterOptions;
type Test = (key: string, read: FieldReader) => boolean;

/** Each gives no test for a text that selects everything. */
const PARSERS: Readonly<Record<FilterName, (text: string, topic: string) => Test | undefined>> = {
  labels(text, topic) {
    const selector = LabelSelector.parse(text, LEGAL_LABELS);
    if (selector.selectsAll) return undefined;
    const path = formatOf(topic).labels;
    if (!path) throw new SelectorError("invalid", `a record of ${topic} has no labels; select it by its fields`);
    return (_, read) => selector.matches(Object(valueAt(read, path)));
  },
  fields(text, topic) {
    const selector = FieldSelector.parse(text, pathCheckOf(topic));
    return selector.selectsAll ? undefined : (_, read) => selector.matches(read);
  },
  shard(text) {
    const shard = Shard.parse(text);
    return (key) => shard.matches(key);
  },
};

/** The shard comes first, since it parses nothing of the record. */
const TEST_ORDER: readonly FilterName[] = ["shard", "labels", "fields"];

/** Selects a topic's records by their labels, their fields and their shard. */
export class Filter {
  /** As they were written, without those that select everything. */
  readonly options: FilterOptions;
  readonly #topic: string;
  /** Parsed, a selector takes many times the memory of its text, and most filters that are held are never applied. */
  #tests: readonly Test[] | undefined;

  private constructor(topic: string, options: FilterOptions) {
    this.#topic = topic;
    this.options = options;
  }

  /**
   * Undefined if the options select every record. Throws a SelectorError if one is malformed or too long. Its message
   * begins with the option's name, or with what `shownAs` calls it.
   */
  static parse(topic: string, options: FilterOptions, shownAs: FilterOptions = {}): Filter | undefined {
    const used: FilterOptions = {};
    for (const name of TEST_ORDER) if (parseOne(name, options[name], topic, shownAs[name])) used[name] = options[name];
    return Object.keys(used).length > 0 ? new Filter(topic, used) : undefined;
  }

  /** The length of all its texts. */
  get length(): number {
    return TEST_ORDER.reduce((sum, name) => sum + (this.options[name]?.length ?? 0), 0);
  }

  matches(key: string, read: FieldReader): boolean {
    this.#tests ??= TEST_ORDER.flatMap((name) => parseOne(name, this.options[name], this.#topic) ?? []);
    return this.#tests.every((test) => test(key, read));
  }
}

function parseOne(name: FilterName, text: string | undefined, topic: string, shown: string = name): Test | undefined {
  if (text === undefined) return undefined;
  const most = WATCH_LIMITS.selectorLength;
  if (text.length > most) {
    throw new SelectorError("too-large", `${shown}: it has ${text.length} characters, and may have ${most}`);
  }
  try {
    return PARSERS[name](text, topic);
  } catch (error) {
    throw error instanceof SelectorError ? new SelectorError(error.code, `${shown}: ${error.message}`) : error;
  }
}
