import { useCallback } from "react";
import { allTopicsOf } from "../../../../api/topics.ts";
import { type Freshness, SYNCED, worstOf } from "../../data/freshness.ts";
import type { Gateway } from "../../data/gateway.ts";
import { type Polled, usePolledSources } from "../../data/polled.ts";
import { useSession } from "../../data/session.ts";
import { Shown } from "../../frame.tsx";
import { Figures } from "../../parts/figures.tsx";
import { Link } from "../../parts/link.tsx";
import { Notice } from "../../parts/notices.tsx";
import { figure } from "../../parts/text.tsx";
import { NoSources } from "../no-sources.tsx";
import { type History, withReport } from "./history.ts";
import { SourceCard } from "./source-card.tsx";

const REPORT_MS = 1_000;

/** By source. The plots outlast a visit to another view, but not the login. */
const histories = new WeakMap<Gateway, Map<string, History>>();

export function Overview() {
  const { gateway, caller, outage } = useSession();
  const load = useCallback(
    async (source: string, signal: AbortSignal): Promise<History> => {
      const report = await gateway.report(source, signal);
      const bySource = histories.get(gateway) ?? new Map<string, History>();
      const history = withReport(bySource.get(source), report, Date.now() / 1_000);
      histories.set(gateway, bySource.set(source, history));
      return history;
    },
    [gateway],
  );
  const sources = usePolledSources(caller.sources ?? [], load, REPORT_MS);

  if (caller.overview === false) {
    return (
      <>
        <Shown title="Overview" freshness={outage ?? SYNCED} />
        <Notice icon="lock" title="The overview is for operators">
          <p>It needs the right to list every topic in all of a source's workspaces.</p>
          <Link to={{ view: "workspace" }}>Go to your workspaces</Link>
        </Notice>
      </>
    );
  }
  if (sources.length === 0) return <NoSources title="Overview" />;

  const answered = sources.flatMap(({ value, freshness }) => (value && freshness.type === "synced" ? [value] : []));
  const topics = answered.flatMap(({ report }) => allTopicsOf(report));
  const synced = topics.filter(({ state }) => state === "synced").length;
  const isLoading = sources.some(({ freshness }) => freshness.type === "replaying");
  const sum = (of: "records" | "rates"): string | undefined => {
    const values = answered.flatMap(({ samples }) => [...(samples.at(-1)?.[of].values() ?? [])]);
    if (values.length === 0) return undefined;
    return `${answered.length < sources.length ? "≥ " : ""}${figure(values.reduce((a, b) => a + b))}`;
  };
  return (
    <>
      <Shown title="Overview" freshness={worstOf(sources.map(freshnessOf))} />
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and holds no link to reach by keyboard */}
      <div className="page" tabIndex={0}>
        <Figures
          className="tiles"
          figures={[
            {
              label: "Sources that answer",
              value: isLoading ? undefined : `${answered.length} of ${sources.length}`,
              isBad: answered.length < sources.length,
            },
            {
              label: "Topics synced",
              value: topics.length > 0 ? `${synced} of ${topics.length}` : undefined,
              isBad: synced < topics.length,
            },
            { label: "Records", value: sum("records") },
            { label: "Changes a second", value: sum("rates") },
          ]}
        />
        {sources.map((each) => (
          <SourceCard key={each.source} {...each} />
        ))}
      </div>
    </>
  );
}

/** A kind that a cluster does not have is no outage, and its own row says so. */
function freshnessOf({ source, value, freshness }: Polled<History> & { source: string }): Freshness {
  if (freshness.type !== "synced" || !value) return { ...freshness, source };
  for (const { topic, state, detail, records } of allTopicsOf(value.report)) {
    if (state === "synced" || (records === 0 && (state === "not-installed" || state === "not-served"))) continue;
    return { type: "stale", reason: state, detail, source: `${source}, ${topic}` };
  }
  return SYNCED;
}
