import { type ReactNode, useCallback } from "react";
import type { GroupReport } from "../../../api/groups.ts";
import { isGlob } from "../../../api/workspaces.ts";
import { type Freshness, SYNCED, worstOf } from "../data/freshness.ts";
import { matcherOf } from "../data/lines.ts";
import { usePolled, usePolledSources } from "../data/polled.ts";
import { useSession } from "../data/session.ts";
import { Shown } from "../frame.tsx";
import { Link } from "../parts/link.tsx";
import { Notice, Unknown } from "../parts/notices.tsx";
import { SearchBox } from "../parts/search-box.tsx";
import { amount, figure, Prose } from "../parts/text.tsx";
import { FirstWorkspace, WorkspacePicker } from "../parts/workspace-picker.tsx";
import { usePlace } from "../place.ts";
import { GroupCard } from "./group-card.tsx";
import { NoSources } from "./no-sources.tsx";

const GROUPS_MS = 2_000;
const MOST_SHOWN = 50;

/** An operator sees every group, those on globs too. Anybody else sees those of one workspace at a time. */
export function GroupsView() {
  const { caller } = useSession();
  const { workspace, only } = usePlace();
  if (caller.overview && !only)
    return caller.sources?.length ? <OfSources sources={caller.sources} /> : <NoSources title="Groups" />;
  return workspace === undefined ? <FirstWorkspace title="Groups" /> : <OfWorkspace workspace={workspace} />;
}

function OfSources({ sources }: { sources: readonly string[] }) {
  const { gateway } = useSession();
  const load = useCallback((source: string, signal: AbortSignal) => gateway.groups({ source }, signal), [gateway]);
  const polled = usePolledSources(sources, load, GROUPS_MS);
  const groups = polled.flatMap(({ source, value = [] }) => value.map((group) => ({ ...group, source })));
  return (
    <Groups groups={groups} freshness={worstOf(polled.map(({ source, freshness }) => ({ ...freshness, source })))} />
  );
}

function OfWorkspace({ workspace }: { workspace: string }) {
  const { gateway, outage } = useSession();
  const load = useCallback((signal: AbortSignal) => gateway.groups({ workspace }, signal), [gateway, workspace]);
  const { value = [], freshness } = usePolled(isGlob(workspace) ? undefined : load, GROUPS_MS);
  if (!isGlob(workspace)) return <Groups groups={value} freshness={freshness} />;
  return (
    <Groups groups={[]} freshness={outage ?? SYNCED}>
      <Notice icon="search" title="Choose one workspace">
        <p>Groups are listed for a workspace's name, not for a glob.</p>
      </Notice>
    </Groups>
  );
}

interface GroupsProps {
  /** A group on a glob has a report from each source that it reaches. */
  readonly groups: readonly (GroupReport & { readonly source?: string })[];
  readonly freshness: Freshness;
  /** Stands in for the list. */
  readonly children?: ReactNode;
}

function Groups({ groups, freshness, children }: GroupsProps) {
  const { caller } = useSession();
  const place = usePlace();
  const isAll = caller.overview && !place.only;
  const matches = matcherOf(place.search ?? "");
  const found = groups
    .filter(({ group, workspace, topic, members, failing }) => {
      const names = [...members, ...failing].map(({ name }) => name);
      return matches([group, workspace, topic, ...names].join(" ").toLowerCase());
    })
    .sort(
      (a, b) => a.workspace.localeCompare(b.workspace) || a.group.localeCompare(b.group) || a.id.localeCompare(b.id),
    );
  // Cards keep their places as their figures change. Only a list that is cut puts the troubled ones first.
  if (found.length > MOST_SHOWN) found.sort((a, b) => Number(b.counts.failing > 0) - Number(a.counts.failing > 0));
  return (
    <>
      <Shown title={isAll ? "Groups" : `Groups · ${place.workspace}`} freshness={freshness} />
      <div className="bar">
        <WorkspacePicker
          shown={isAll ? "All" : undefined}
          placeOf={(workspace) => ({ ...place, workspace, only: caller.overview ? "1" : undefined })}
        />
        {caller.overview && place.only && <Link to={{ ...place, only: undefined }}>Show all</Link>}
        <SearchBox />
        {groups.length > 0 && (
          <span className="count dim">
            {found.length < groups.length && `${figure(found.length)} of `}
            {amount(groups.length, "group")}
          </span>
        )}
      </div>
      {children ??
        (found.length > 0 ? (
          <div className="page" data-stale={freshness.type === "stale"}>
            {found.slice(0, MOST_SHOWN).map((group) => (
              <GroupCard key={`${group.source} ${group.id}`} report={group} source={group.source} />
            ))}
            {found.length > MOST_SHOWN && (
              <p className="dim">{figure(found.length - MOST_SHOWN)} more. Search to find one.</p>
            )}
          </div>
        ) : freshness.type !== "synced" ? (
          <Unknown what="The list of groups" freshness={freshness} />
        ) : groups.length > 0 ? (
          <Notice icon="search" title="No group matches" />
        ) : (
          <Notice icon="empty" title="No groups">
            <p>
              <Prose text="A group appears once an observer joins it, with the option `group`." />
            </p>
          </Notice>
        ))}
    </>
  );
}
