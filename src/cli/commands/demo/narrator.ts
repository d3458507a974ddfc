import type { Status } from "../../../../api/status.ts";
import type { Change, TopicName } from "../../../../api/topics.ts";
import { pause } from "../../../../internal/async/timers.ts";
import { pollUntil } from "../../../../internal/local-servers/server-process.ts";
import type { TopicReader } from "../../../../internal/reader/topic-reader.ts";
import type { Subscription } from "../../../../internal/runtime/subscription.ts";
import { headingsOf, rowOf } from "../../output/rows.ts";
import { Columns, type Row } from "../../output/table.ts";
import { print, type Span, styled } from "../../output/terminal.ts";

/** Time to read a line. A pipe gets the story at full speed. */
const BEAT_MS = 900;

/** The first columns of `contractbus watch`, at widths that suit the story and an 80-column terminal. */
const COLUMN_WIDTHS = { events: [11, 12, 9, 9, 14], workers: [14, 9, 16] };
type ShownTopic = keyof typeof COLUMN_WIDTHS;

/** A real subscriber, whose every change and status is printed as it arrives. */
export interface Onlooker<Topic extends TopicName> {
  /** Waits until its latest change of this name matches. */
  sees(name: string, matches: (change: Change<Topic>) => boolean): Promise<void>;
  turns(type: Status["type"]): Promise<void>;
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
    print(...line("", columnsOf(topic), headingsOf(topic, true).map(dimmed), topic));
  }

  async say(sentence: string): Promise<void> {
    await this.#beat(1);
    print("   ", sentence);
    await this.#beat(0.5);
  }

  follow<Topic extends ShownTopic>(
    label: string,
    topic: Topic,
    reader: TopicReader<Topic>,
    contract?: string,
  ): Onlooker<Topic> {
    const columns = columnsOf(topic);
    const latest = new Map<string, Change<Topic>>();
    const subscription: Subscription = reader.observe(
      (change) => {
        latest.set(change.name, change);
        print(...line(label, columns, rowOf(topic, change, true), topic));
      },
      { contract, onStatus: (status) => print(margin(label), statusSpan(status)) },
    );
    return {
      sees: (name, matches) =>
        this.#until(`${label} to see ${name}`, () => {
          const change = latest.get(name);
          return change !== undefined && matches(change);
        }),
      turns: (type) => this.#until(`${label} to be ${type}`, () => subscription.status.type === type),
      close: () => subscription.close(),
    };
  }

  #until(awaited: string, isDone: () => boolean): Promise<void> {
    return pollUntil(awaited, async () => {
      this.#signal.throwIfAborted();
      return isDone();
    });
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

function line(label: string, columns: Columns, row: Row, topic: ShownTopic): Span[] {
  return [margin(label), ...columns.align(row.slice(0, COLUMN_WIDTHS[topic].length))];
}

function margin(label: string): Span {
  return styled("dim", `${label.padStart(13)} ${label ? "│" : " "} `);
}

function dimmed(span: Span): Span {
  return styled("dim", typeof span === "string" ? span : span.text);
}

function statusSpan(status: Status): Span {
  return status.type === "synced" ? styled("green", "synced") : styled("yellow", `stale (${status.reason})`);
}
