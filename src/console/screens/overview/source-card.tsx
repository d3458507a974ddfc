import { useMemo } from "react";
import { STALE_ADVICE } from "../../../../api/status.ts";
import { allTopicsOf } from "../../../../api/topics.ts";
import { printable } from "../../../tables/words.ts";
import { causeOf } from "../../data/freshness.ts";
import type { Polled } from "../../data/polled.ts";
import { figure, Prose } from "../../parts/text.tsx";
import type { History } from "./history.ts";
import { colourOf, Plot } from "./plot.tsx";

export function SourceCard({ source, value, freshness }: Polled<History> & { source: string }) {
  const isCurrent = freshness.type === "synced";
  return (
    <section className="card source" aria-label={`Source ${source}`}>
      <header>
        <h2>{printable(source)}</h2>
        {freshness.type === "stale" && <span className="pill dot red">no answer</span>}
        <p className="dim end">
          {value ? (
            <>
              {isCurrent ? "Leader" : "Last leader"} <code>{printable(value.report.leader)}</code>
            </>
          ) : (
            freshness.type === "replaying" && "Loading…"
          )}
        </p>
      </header>
      {freshness.type === "stale" && (
        <p className="remark yellow">
          <Prose text={causeOf(freshness)} />
        </p>
      )}
      {Object.entries(value?.report.problems ?? {}).map(([about, problem]) => (
        <p key={about} className="remark yellow">
          <Prose text={`${about}: ${problem}`} />
        </p>
      ))}
      {value && <Topics history={value} isCurrent={isCurrent} />}
    </section>
  );
}

function Topics({ history: { report, samples }, isCurrent }: { history: History; isCurrent: boolean }) {
  const topics = useMemo(() => allTopicsOf(report), [report]);
  const names = useMemo(() => topics.map(({ topic }) => topic), [topics]);
  const latest = isCurrent ? samples.at(-1) : undefined;
  const known = (value: number | undefined) => (value === undefined ? <span className="dim">-</span> : figure(value));
  return (
    <>
      <div className="plots">
        <Plot title="Records" topics={names} samples={samples} of="records" />
        <Plot title="Changes a second" topics={names} samples={samples} of="rates" />
      </div>
      <table className="list">
        <thead>
          <tr>
            <th scope="col">Topic</th>
            <th scope="col">State</th>
            <th scope="col" className="number">
              Records
            </th>
            <th scope="col" className="number">
              Changes/s
            </th>
          </tr>
        </thead>
        <tbody>
          {topics.map(({ topic, state, detail }, index) => (
            <tr key={topic}>
              <th scope="row">
                <span className="swatch" style={{ background: colourOf(index) }} />
                {topic}
              </th>
              <td>
                {!isCurrent ? (
                  <span className="pill dim">unknown</span>
                ) : (
                  <span className={state === "synced" ? "pill green" : "pill yellow"}>{state}</span>
                )}{" "}
                {isCurrent && (detail || state !== "synced") && (
                  <span className="cause dim">
                    <Prose text={detail ?? (state === "synced" ? "" : STALE_ADVICE[state])} />
                  </span>
                )}
              </td>
              <td className="number">{known(latest?.records.get(topic))}</td>
              <td className="number">{known(latest?.rates.get(topic))}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}
