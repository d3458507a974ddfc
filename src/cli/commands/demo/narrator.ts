import type { Declared } from "../../../../api/declared.ts";
import type { AnyObject } from "../../../../api/kubernetes.ts";
import type { Status } from "../../../../api/status.ts";
import type { AnyChange, Change, TopicType } from "../../../../api/topics.ts";
import { pause, Wakeup } from "../../../../internal/async/index.ts";
import type { TopicReader, WatchOptions } from "../../../../internal/reader/topic-reader.ts";
import { headingsOf, rowOf } from "../../../tables/rows.ts";
import { type Row, type Span, styled, textOf } from "../../../tables/spans.ts";
import { Columns } from "../../output/table.ts";
import { print } from "../../output/terminal.ts";

/** A person needs this long to read a line. A pipe gets the story at full speed. */
const BEAT_MS = 900;
const PATIENCE_MS = 120_000;

/** The first columns of `contractbus watch`, at widths that suit the story and an 80-column terminal. */
const COLUMN_WIDTHS = { events: [11, 12, 9, 9, 14], workers: [14, 9, 16], pods: [11, 6, 7, 22] };
type ShownTopic = keyof typeof COLUMN_WIDTHS;

/** The story's declared topic shows a field of the joined object, which `contractbus watch` does not. */
const POD_HEADINGS = ["WORKSPACE", "POD", "NODE", "THE NODE'S LABELS"];
export type PodWithNode = Declared<AnyObject, { node: AnyObject | null }>;

function podRow(change: Change<PodWithNode>): Row {
  const { name = "-", labels = {} } =
    (change.gone || change.truncated ? undefined : change.joined.node?.metadata) ?? {};
  const pairs = Object.entries(labels).map((label) => label.join("="));
  return [change.workspace, styled("cyan", change.name), name, pairs.sort().join(",")];
}

/** A real subscription, whose every change and status is printed as it arrives. */
export interface Subscriber<Topic extends TopicType> {
  /** Waits until the latest change of the object with this name matches. */
  sees(name: string, matches: (change: Change<Topic>) => boolean): Promise<void>;
  becomes(type: Status["type"]): Promise<void>;
  close(): Promise<void>;
}

/** Tells the story at a reader's pace. Each call rejects once `signal` has aborted. */
export class Narrator {
  readonly #signal: AbortSignal;
  #chapters = 0;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  async chapter(title: string, topic: ShownTopic): Promise<void> {
    await this.#beat(2);
    print();
    print(styled("bold", `${++this.#chapters}. ${title}`));
    const headings = (topic === "pods" ? POD_HEADINGS : headingsOf(topic, true)).map((heading) =>
      styled("dim", textOf(heading)),
    );
    print(margin(""), ...cells(columnsOf(topic), headings, topic));
  }

  async say(sentence: string): Promise<void> {
    await this.#beat(1);
    print("   ", sentence);
    await this.#beat(0.5);
  }

  follow<Topic extends TopicType>(
    label: string,
    topic: ShownTopic,
    reader: TopicReader<Topic>,
    filters: Pick<WatchOptions, "contract" | "fields"> = {},
  ): Subscriber<Topic> {
    const columns = columnsOf(topic);
    const latest = new Map<string, Change<Topic>>();
    let status: Status | undefined;
    const wakeup = new Wakeup();
    const show = (...spans: Span[]): void => {
      print(margin(label), ...spans);
      wakeup.fire();
    };
    const onChange = (change: Change<Topic>): void => {
      latest.set(change.name, change);
      const row = topic === "pods" ? podRow(change as Change<PodWithNode>) : rowOf(topic, change as AnyChange, true);
      show(...cells(columns, row, topic));
    };
    const onStatus = (told: Status): void => {
      status = told;
      show(told.type === "synced" ? styled("green", "synced") : styled("yellow", `stale (${told.reason})`));
    };
    const subscription = reader.observe(onChange, { ...filters, onStatus });
    const until = async (awaited: string, isDone: () => boolean): Promise<void> => {
      await wakeup.until(isDone, PATIENCE_MS, this.#signal);
      this.#signal.throwIfAborted();
      if (!isDone()) throw new Error(`waited ${PATIENCE_MS / 1000} s for ${label} to ${awaited}`);
    };
    return {
      sees: (name, matches) =>
        until(`see ${name}`, () => [...latest.values()].some((change) => change.name === name && matches(change))),
      becomes: (type) => until(`be ${type}`, () => status?.type === type),
      close: () => subscription.close(),
    };
  }

  async #beat(beats: number): Promise<void> {
    if (process.stdout.isTTY) await pause(beats * BEAT_MS, this.#signal);
    this.#signal.throwIfAborted();
  }
}

function columnsOf(topic: ShownTopic): Columns {
  const columns = new Columns();
  columns.fit(COLUMN_WIDTHS[topic].map((width) => " ".repeat(width)));
  return columns;
}

function cells(columns: Columns, row: Row, topic: ShownTopic): Span[] {
  return columns.align(row.slice(0, COLUMN_WIDTHS[topic].length));
}

function margin(label: string): Span {
  return styled("dim", `${label.padStart(13)} ${label ? "│" : " "} `);
}
