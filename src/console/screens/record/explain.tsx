import { useCallback } from "react";
import type { NamedRecord } from "../../../../api/groups.ts";
import { explanationRows } from "../../../tables/explanation.ts";
import type { GroupStanding } from "../../../tables/groups.ts";
import { type Row, textOf } from "../../../tables/spans.ts";
import { causeOf } from "../../data/freshness.ts";
import type { Gateway } from "../../data/gateway.ts";
import { usePolled } from "../../data/polled.ts";
import { useSession } from "../../data/session.ts";
import { Notice } from "../../parts/notices.tsx";
import { Prose, Styled } from "../../parts/text.tsx";

const EXPLAIN_MS = 3_000;

/** What `contractbus explain` prints. */
export function Explain({ record }: { record: NamedRecord }) {
  const { gateway } = useSession();
  const { value: rows, freshness } = usePolled(
    useCallback((signal: AbortSignal) => explain(gateway, record, signal), [gateway, record]),
    EXPLAIN_MS,
  );
  return (
    <>
      {freshness.type === "replaying" && <Notice icon="busy" title="Asking the leader…" />}
      {freshness.type === "stale" && (
        <p className="remark yellow">
          {rows ? "This may be out of date." : "There is no explanation now."} <Prose text={causeOf(freshness)} />
        </p>
      )}
      {rows && (
        <dl className="facts">
          {rows.map(([label = "", text = ""], index) => (
            <div key={String(index)}>
              <dt>{textOf(label) || <span className="unseen">Group</span>}</dt>
              <dd>
                <Styled span={text} />
              </dd>
            </div>
          ))}
        </dl>
      )}
    </>
  );
}

async function explain(gateway: Gateway, record: NamedRecord, signal: AbortSignal): Promise<Row[]> {
  const { workspace, topic } = record;
  const explanation = await gateway.explain(record, signal);
  // The rows say so if the groups cannot be known.
  const reports =
    explanation.messages.length === 0 ? [] : await gateway.groups({ workspace }, signal, record).catch(() => undefined);
  const groups = reports?.flatMap(({ record: standing, held, failing, ...group }): GroupStanding[] =>
    standing ? [{ ...group, ...standing, held: held[0], failing: failing[0] }] : [],
  );
  return explanationRows(workspace, topic, explanation, groups);
}
