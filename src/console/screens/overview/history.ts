// Turns a source's reports into figures over time. No I/O.
import type { BriefReport } from "../../../../api/operations.ts";
import { allTopicsOf } from "../../../../api/topics.ts";

export const HISTORY_S = 300;
/** A line is not drawn across a longer time without a report. */
const GAP_S = 5;

export interface Sample {
  /** In seconds since 1970. */
  readonly time: number;
  /** Both by topic. A topic whose figure is not known is absent. */
  readonly records: ReadonlyMap<string, number>;
  readonly rates: ReadonlyMap<string, number>;
}

export interface History {
  readonly report: BriefReport;
  readonly samples: readonly Sample[];
}

export function withReport(before: History | undefined, report: BriefReport, time: number): History {
  const samples = (before?.samples ?? []).filter((sample) => sample.time > time - HISTORY_S);
  const last = samples.at(-1);
  if (last && time - last.time > GAP_S) samples.push({ time: last.time + 1, records: new Map(), rates: new Map() });
  const known = allTopicsOf(report).filter(({ state, records }) => state === "synced" || records > 0);
  const records = new Map(known.map(({ topic, records }) => [topic, records]));
  const rates = [...(before ? ratesBetween(before.report, report) : [])].filter(([topic]) => records.has(topic));
  return { report, samples: [...samples, { time, records, rates: new Map(rates) }] };
}

/** A new term and a repair both start the counts again. */
function* ratesBetween(before: BriefReport, now: BriefReport): Iterable<[string, number]> {
  const seconds = ((now.countedMs ?? 0) - (before.countedMs ?? 0)) / 1_000;
  if (now.term !== before.term || seconds <= 0) return;
  const counted = new Map(allTopicsOf(before).map(({ topic, changes }) => [topic, changes]));
  for (const { topic, changes } of allTopicsOf(now)) {
    const earlier = counted.get(topic);
    if (changes !== undefined && earlier !== undefined && changes >= earlier)
      yield [topic, (changes - earlier) / seconds];
  }
}
