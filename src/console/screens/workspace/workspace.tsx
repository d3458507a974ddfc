import { useCallback, useEffect, useLayoutEffect, useMemo, useRef } from "react";
import type { TopicInfo } from "../../../../api/operations.ts";
import type { Selector } from "../../../../internal/runtime/feed.ts";
import { printable } from "../../../tables/words.ts";
import type { Snapshot } from "../../data/live-records.ts";
import { usePolled } from "../../data/polled.ts";
import { useSession } from "../../data/session.ts";
import { useRecords } from "../../data/use-records.ts";
import { Shown } from "../../frame.tsx";
import { Link } from "../../parts/link.tsx";
import { Notice, Unknown } from "../../parts/notices.tsx";
import { amount, figure, Prose } from "../../parts/text.tsx";
import { FirstWorkspace, WorkspacePicker } from "../../parts/workspace-picker.tsx";
import { go, type Place, usePlace, withoutRecord } from "../../place.ts";
import { RecordPanel } from "../record/record.tsx";
import { Filters } from "./filters.tsx";
import { selectorOf, workspaceOf } from "./selector.ts";
import { Table } from "./table.tsx";

const TOPICS_MS = 5_000;

export function WorkspaceView() {
  const { workspace } = usePlace();
  return workspace === undefined ? <FirstWorkspace title="Workspace" /> : <Chosen workspace={workspace} />;
}

function Chosen({ workspace }: { workspace: string }) {
  const { gateway } = useSession();
  const place = usePlace();
  const { topic, contract, labels, fields } = place;
  const { value: topics, freshness } = usePolled(
    useCallback((signal: AbortSignal) => gateway.topics(workspaceOf(workspace), signal), [gateway, workspace]),
    TOPICS_MS,
  );
  const first = topics && firstOf(topics);
  useEffect(() => {
    if (!topic && first) go({ ...place, topic: first }, "replace");
  }, [place, topic, first]);
  const selector = useMemo(
    () => selectorOf({ workspace, topic, contract, labels, fields }),
    [workspace, topic, contract, labels, fields],
  );

  return (
    <>
      <div className="bar">
        <WorkspacePicker placeOf={(chosen) => ({ view: "workspace", workspace: chosen, topic })} />
        <Topics topics={topics ?? []} />
      </div>
      {!topic ? (
        <>
          <Shown title={workspace} freshness={freshness} />
          <Unknown what="The list of topics" freshness={freshness} />
        </>
      ) : typeof selector === "string" ? (
        <>
          <Shown title={workspace} freshness={freshness} />
          <Filters />
          <Notice icon="warning" title="This address selects nothing">
            <p>
              <Prose text={selector} />
            </p>
            <Link to={{ view: "workspace", workspace }}>Start again</Link>
          </Notice>
        </>
      ) : (
        <Records selector={selector} topics={topics ?? []} />
      )}
    </>
  );
}

function firstOf(topics: readonly TopicInfo[]): string | undefined {
  const served = topics.filter(({ state }) => state !== "not-served" && state !== "not-installed");
  return (served.find(({ name }) => name === "events") ?? served[0] ?? topics[0])?.name;
}

function Topics({ topics }: { topics: readonly TopicInfo[] }) {
  const { workspace, topic } = usePlace();
  const served = topics.filter(({ name, state }) => state !== "not-served" || name === topic);
  const isListed = !topic || served.some(({ name }) => name === topic);
  const all: (Partial<TopicInfo> & { name: string })[] = isListed ? served : [...served, { name: topic }];
  return (
    <nav aria-label="Topics" className="tabs topics">
      {all.map(({ name, state = "synced", kinds }) => (
        <Link
          key={name}
          to={{ view: "workspace", workspace, topic: name }}
          isCurrent={name === topic}
          title={kinds?.join(", ")}
        >
          {printable(name)}
          {state !== "synced" && (
            <span className="dot yellow" role="img" aria-label={`stale: ${state}`} title={`stale: ${state}`} />
          )}
        </Link>
      ))}
    </nav>
  );
}

function Records({ selector, topics }: { selector: Selector; topics: readonly TopicInfo[] }) {
  const place = usePlace();
  const [records, snapshot] = useRecords(selector);
  useLayoutEffect(() => records.search(place.search ?? ""), [records, place.search]);
  const grid = useRef<HTMLDivElement>(null);
  const { freshness, lines } = snapshot;
  // A caller that has lost the right no longer sees what it had read.
  const isRefused = freshness.type === "stale" && freshness.reason === "forbidden" && freshness.permanent === true;
  const closeRecord = (): void => {
    go(withoutRecord(place));
    // On a phone the table is hidden until the panel has gone.
    requestAnimationFrame(() => grid.current?.focus());
  };

  return (
    <div
      className="split"
      data-stale={freshness.type === "stale"}
      data-has-record={place.record !== undefined && !isRefused}
    >
      <Shown title={[place.record, place.topic, place.workspace].filter(Boolean).join(" · ")} freshness={freshness} />
      <div className="records">
        <Filters onDown={() => grid.current?.focus()} count={isRefused ? "" : countOf(snapshot)} />
        {lines.length > 0 && !isRefused ? (
          <Table records={records} snapshot={snapshot} grid={grid} />
        ) : freshness.type === "synced" ? (
          <Empty place={place} />
        ) : (
          <Unknown what="This topic's records" freshness={freshness} />
        )}
      </div>
      {place.record !== undefined && !isRefused && (
        <RecordPanel
          key={`${place.in} ${place.topic} ${place.workspace} ${place.record}`}
          id={place.record}
          table={records}
          topics={topics}
          onClose={closeRecord}
        />
      )}
    </div>
  );
}

function countOf({ freshness, hasSynced, total, matches }: Snapshot): string {
  if (freshness.type !== "synced" && total === 0) return "";
  const count = `${matches === total ? "" : `${figure(matches)} of `}${amount(total, "record")}`;
  return freshness.type === "synced" ? count : `${count} ${hasSynced ? "when last synced" : "so far"}`;
}

function Empty({ place }: { place: Place }) {
  const { workspace, topic, contract, labels, fields, search = "" } = place;
  const name = search.trim();
  if (!(contract || labels || fields || name)) {
    return (
      <Notice icon="empty" title={`No ${topic} here`}>
        <p>The bus is synced, and holds none in {printable(workspace ?? "")}. New ones will appear by themselves.</p>
      </Notice>
    );
  }
  return (
    <Notice icon="search" title="No record matches">
      <p className="actions">
        <Link to={{ view: "workspace", workspace, topic }}>Clear the filters</Link>
        {/^\S+$/.test(name) && typeof workspaceOf(workspace ?? "") === "string" && (
          <Link to={{ ...place, record: name, tab: "explain" }}>Explain “{printable(name)}”</Link>
        )}
      </p>
    </Notice>
  );
}
