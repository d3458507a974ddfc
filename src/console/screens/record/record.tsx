import { useEffect, useMemo, useRef, useState } from "react";
import { nameOfId } from "../../../../api/addresses.ts";
import type { NamedRecord } from "../../../../api/groups.ts";
import type { TopicInfo } from "../../../../api/operations.ts";
import { isRecordName } from "../../../../api/subjects.ts";
import { isGlob } from "../../../../api/workspaces.ts";
import { printable } from "../../../tables/words.ts";
import type { Freshness } from "../../data/freshness.ts";
import type { State } from "../../data/lines.ts";
import type { LiveRecords } from "../../data/live-records.ts";
import { useRecords } from "../../data/use-records.ts";
import { Icon } from "../../parts/icon.tsx";
import { Link } from "../../parts/link.tsx";
import { Notice, Unknown } from "../../parts/notices.tsx";
import { usePlace } from "../../place.ts";
import { Details } from "./details.tsx";
import { Explain } from "./explain.tsx";
import { Snippets } from "./snippets.tsx";

const TABS = [
  [undefined, "Record"],
  ["explain", "Explain"],
  ["copy", "Copy"],
] as const;

interface Props {
  readonly id: string;
  readonly table: LiveRecords;
  readonly topics: readonly TopicInfo[];
  onClose(): void;
}

export function RecordPanel({ id, table, topics, onClose }: Props) {
  const place = usePlace();
  const [workspace, { topic }, name] = [place.in ?? place.workspace ?? "", table.selector, nameOfId(id)];
  const record = useMemo(() => ({ workspace, topic, name }), [workspace, topic, name]);
  const isLegal = isRecordName(topic, name) && !isGlob(workspace);
  const { state, freshness } = useRecord(record, id, table, isLegal);
  const tab = TABS.find(([each]) => each === place.tab)?.[0];
  const panel = useRef<HTMLElement>(null);
  useEffect(() => {
    // Whoever steps through the table by keyboard stays there, as long as the table is in sight.
    const focused = document.activeElement;
    if (
      !(
        focused instanceof HTMLElement &&
        focused.role === "grid" &&
        focused.checkVisibility({ visibilityProperty: true })
      )
    )
      panel.current?.focus();
  }, []);
  useEffect(() => {
    const close = ({ key, target }: KeyboardEvent): void => {
      if (key === "Escape" && !(target instanceof Element && target.closest("input, dialog"))) onClose();
    };
    addEventListener("keydown", close);
    return () => removeEventListener("keydown", close);
  }, [onClose]);

  const isMissing = !state && freshness.type === "synced";
  return (
    <section ref={panel} className="panel" aria-label="Record" tabIndex={-1}>
      <header>
        <div>
          <p className="dim small">
            {printable(workspace)} · {topic}
          </p>
          <h2>
            {printable(name)} {state?.left && <span className="pill red">deleted</span>}
            {isMissing && <span className="pill yellow">no record</span>}
          </h2>
        </div>
        <button type="button" className="quiet" aria-label="Close the record" title="Close (Esc)" onClick={onClose}>
          <Icon name="close" />
        </button>
      </header>
      <nav aria-label="Parts of the record" className="tabs">
        {TABS.map(([each, title]) => (
          <Link key={title} to={{ ...place, tab: each }} isCurrent={each === tab}>
            {title}
          </Link>
        ))}
      </nav>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and may hold no link to reach by keyboard */}
      <div className="panel-body" tabIndex={0}>
        {!isLegal ? (
          <Notice icon="warning" title="No record can have this name">
            <p>A record is in one workspace, and has the name of a Kubernetes object.</p>
          </Notice>
        ) : tab === "copy" ? (
          <Snippets record={record} id={table.find(workspace, id)?.id ?? id} />
        ) : tab === "explain" || isMissing ? (
          <>
            {isMissing && (
              <p className="remark dim">The bus has no record of this name. If one comes, it will show here.</p>
            )}
            <Explain record={record} />
          </>
        ) : state ? (
          <Details topic={topic} state={state} topics={topics} />
        ) : (
          <Unknown what="This record" freshness={freshness} />
        )}
      </div>
    </section>
  );
}

/**
 * Takes the record from the table. It has a subscription of its own only while the table cannot tell, being filtered or
 * still loading. The last two states are kept here, so they outlast both a change of subscription and a deletion.
 */
function useRecord(
  record: NamedRecord,
  id: string,
  table: LiveRecords,
  isLegal: boolean,
): { state: State | undefined; freshness: Freshness } {
  const inTable = table.find(record.workspace, id)?.state;
  const { filter, category } = table.selector;
  const isWhole = !filter && category === undefined && table.snapshot().hasSynced;
  const needsOwn = isLegal && !isWhole && (!inTable || inTable.left === "unmatched");
  const [own, { freshness: ownFreshness }] = useRecords(record, needsOwn);
  const freshness = needsOwn ? ownFreshness : table.snapshot().freshness;
  const found = needsOwn ? own.find(record.workspace, id)?.state : inTable;

  const [kept, keep] = useState<State>();
  const state = following(kept, found, freshness.type === "synced");
  if (state !== kept) keep(state);
  return { state, freshness };
}

function following(kept: State | undefined, found: State | undefined, isSynced: boolean): State | undefined {
  if (!kept) return found;
  if (!found) return isSynced && !kept.left ? { ...kept, left: "deleted", changedAt: Date.now() } : kept;
  if (found.json === kept.json)
    return found.left === kept.left ? kept : { ...kept, left: found.left, changedAt: Date.now() };
  return found.previousJson ? found : { ...found, previousJson: kept.json, changedAt: Date.now() };
}
