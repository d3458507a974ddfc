// Turns a source's reports into figures over time. No I/O.
import type { BriefReport } from "../../../../api/operations.ts";
import { allTopicsOf } from "../../../../api/topics.ts";

export const HISTORY_S = 300;
/** A line is not drawn across a longer time without a report. */
const GAP_S = 5;
/** A rate is the mean since so many reports ago, as a few changes a second would otherwise plot as noise. */
const RATE_REPORTS = 5;

export interface Sample {
  /** In seconds since 1970. */
  readonly time: number;
  /** Both by topic. A topic whose figure is not known is absent. */
  readonly records: ReadonlyMap<string, number>;
  readonly rates: ReadonlyMap<string, number>;
}

export interface History {
  readonly report: BriefReport;
  /** The last few reports of one count, oldest first. */
  readonly recent: readonly BriefReport[];
  readonly samples: readonly Sample[];
}

export function withReport(before: History | undefined, report: BriefReport, time: number): History {
  const samples = (before?.samples ?? []).filter((sample) => sample.time > time - HISTORY_S);
  const last = samples.at(-1);
  const follows = last !== undefined && time - last.time <= GAP_S;
  if (last && !follows) samples.push({ time: last.time + 1, records: new Map(), rates: new Map() });
  const recent = before && follows && isSameCount(before.report, report) ? before.recent.slice(-RATE_REPORTS) : [];
  const known = allTopicsOf(report).filter(({ state, records }) => state === "synced" || records > 0);
  const records = new Map(known.map(({ topic, records }) => [topic, records]));
  const rates = new Map([...ratesSince(recent[0], report)].filter(([topic]) => records.has(topic)));
  return { report, recent: [...recent, report], samples: [...samples, { time, records, rates }] };
}

/** A new term and a repair both start the counts again. */
function isSameCount(before: BriefReport, now: BriefReport): boolean {
  return now.term === before.term && (now.countedMs ?? 0) > (before.countedMs ?? 0);
}

function* ratesSince(before: BriefReport | undefined, now: BriefReport): Iterable<[string, number]> {
  if (!before) return;
  const seconds = ((now.countedMs ?? 0) - (before.countedMs ?? 0)) / 1_000;
  const counted = new Map(allTopicsOf(before).map(({ topic, changes }) => [topic, changes]));
  for (const { topic, changes = -1 } of allTopicsOf(now)) {
    const earlier = counted.get(topic);
    if (earlier !== undefined && changes >= earlier) yield [topic, (changes - earlier) / seconds];
  }
}
