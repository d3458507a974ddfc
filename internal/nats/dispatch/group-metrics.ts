import type { GroupReport } from "../../../api/groups.ts";
import type { Labels, Metric, Telemetry } from "../../runtime/telemetry.ts";

const LAG: Metric = { name: "contractbus_group_lag_records", help: "Records that a group has not finished." };
const OLDEST: Metric = {
  name: "contractbus_group_oldest_seconds",
  help: "How long a group's oldest unfinished record has been unfinished.",
};
const FAILING: Metric = {
  name: "contractbus_group_failing_records",
  help: "Records whose last attempt in a group failed.",
};

/** Only so many groups of a source have series of their own, so that no tenant can add series without bound. */
export const METERED_GROUPS = 20;
/** The other groups share these labels. No group has this id. */
const OTHERS: Labels = { id: "others", group: "", topic: "" };
const MAX_LABEL_LENGTH = 128;
/** Ages count in whole steps of this length, so that groups that keep up do not take each other's series. */
const STEP_MS = 60_000;

/** What the metrics need of one group. */
export interface Measure extends Pick<GroupReport, "id" | "group" | "topic" | "lag"> {
  /** Whose group it is. All groups on globs have one owner. */
  readonly owner: string | undefined;
  readonly ageMs: number;
  readonly failing: number;
}

type Series = Pick<Measure, "lag" | "ageMs" | "failing"> & { readonly labels: Labels };

/** The gauges of one source's groups. They are withdrawn when `signal` aborts. */
export class GroupMetrics {
  #series = seriesOf([]);

  constructor(telemetry: Telemetry, signal: AbortSignal) {
    const gauge = (metric: Metric, read: (series: Series) => number): void =>
      telemetry.gauge(metric, () => this.#series.map((each) => [each.labels, read(each)] as const), signal);
    gauge(LAG, ({ lag }) => lag);
    gauge(OLDEST, ({ ageMs }) => ageMs / 1_000);
    gauge(FAILING, ({ failing }) => failing);
  }

  /** Groups that do equally well are chosen in the order given. */
  set(measures: readonly Measure[]): void {
    this.#series = seriesOf(measures);
  }
}

/** Groups in trouble come first. Owners take turns, so that one tenant's abandoned groups do not hide another's. */
function seriesOf(measures: readonly Measure[]): Series[] {
  const troubleOf = ({ ageMs, failing }: Measure): number => 2 * Math.floor(ageMs / STEP_MS) + Math.sign(failing);
  const turns = new Map<string | undefined, number>();
  const ranked = measures
    .toSorted((a, b) => troubleOf(b) - troubleOf(a))
    .map((measure) => {
      const turn = turns.get(measure.owner) ?? 0;
      turns.set(measure.owner, turn + 1);
      return { measure, turn, isWell: troubleOf(measure) === 0 };
    })
    .sort((a, b) => +a.isWell - +b.isWell || a.turn - b.turn)
    .map(({ measure }) => measure);
  const others = { labels: OTHERS, lag: 0, ageMs: 0, failing: 0 };
  for (const { lag, ageMs, failing } of ranked.slice(METERED_GROUPS)) {
    others.lag += lag;
    others.ageMs = Math.max(others.ageMs, ageMs);
    others.failing += failing;
  }
  return [...ranked.slice(0, METERED_GROUPS).map((measure) => ({ ...measure, labels: labelsOf(measure) })), others];
}

/** Whoever makes a consumer can put any name in its description. */
function labelsOf({ id, group, topic }: Measure): Labels {
  return { id, group: group.slice(0, MAX_LABEL_LENGTH).replace(/[\p{Cc}\p{Cf}\p{Cs}]/gu, "\ufffd"), topic };
}
