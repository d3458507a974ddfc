import { type KeyboardEvent, useCallback, useEffect, useRef, useState } from "react";
import { isGlob } from "../../../api/workspaces.ts";
import { printable } from "../../tables/words.ts";
import { causeOf } from "../data/freshness.ts";
import { matcherOf } from "../data/lines.ts";
import { type Polled, usePolled } from "../data/polled.ts";
import { useSession } from "../data/session.ts";
import { Shown } from "../frame.tsx";
import { go, type Place, usePlace } from "../place.ts";
import { Icon } from "./icon.tsx";
import { Link } from "./link.tsx";
import { Notice, Unknown } from "./notices.tsx";
import { figure, Prose } from "./text.tsx";

/** The list can take the gateway a review for each namespace, so it is asked for only while it is needed. */
const NAMES_MS = 5_000;
const MOST_LISTED = 100;

function useWorkspaces(): Polled<string[]> {
  const { gateway } = useSession();
  return usePolled(
    useCallback((signal: AbortSignal) => gateway.workspaces(signal), [gateway]),
    NAMES_MS,
  );
}

/** Stands in for a view whose URL names no workspace, and leads to the first that there is. */
export function FirstWorkspace({ title }: { title: string }) {
  const place = usePlace();
  const { value: names, freshness } = useWorkspaces();
  const first = names?.[0];
  useEffect(() => {
    if (first) go({ ...place, workspace: first }, "replace");
  }, [first, place]);
  return (
    <>
      <Shown title={title} freshness={freshness} />
      <div className="bar">
        <WorkspacePicker placeOf={(workspace) => ({ ...place, workspace })} />
      </div>
      {names?.length === 0 && freshness.type === "synced" ? (
        <Notice icon="empty" title="No workspace holds a record">
          <p>At least none that this caller may list. The first to get one will open here.</p>
        </Notice>
      ) : (
        <Unknown what="The list of workspaces" freshness={freshness} />
      )}
    </>
  );
}

interface PickerProps {
  placeOf(workspace: string): Place;
}

/** `shown` stands in for the URL's workspace. */
export function WorkspacePicker({ placeOf, shown }: PickerProps & { shown?: string | undefined }) {
  const { workspace } = usePlace();
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" className="picker" aria-haspopup="dialog" onClick={() => setOpen(true)}>
        <span className="dim">Workspace</span> <strong>{printable(shown ?? workspace ?? "Choose…")}</strong>
        <Icon name="down" />
      </button>
      {isOpen && <Choices placeOf={placeOf} current={shown ? undefined : workspace} onClose={() => setOpen(false)} />}
    </>
  );
}

function Choices({ placeOf, current, onClose }: PickerProps & { current: string | undefined; onClose(): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [text, setText] = useState("");
  const { value: names, freshness } = useWorkspaces();
  useEffect(() => dialog.current?.showModal(), []);

  const typed = text.trim();
  const matches = matcherOf(typed);
  const found = (names ?? []).filter((name) => matches(name.toLowerCase()));
  const listed = found.slice(0, MOST_LISTED);
  const close = (): void => dialog.current?.close();
  const choice = (name: string, remark?: string) => (
    <li key={name}>
      <Link to={placeOf(name)} isCurrent={name === current} onClick={close}>
        {printable(name)} {remark && <span className="dim">{remark}</span>}
      </Link>
    </li>
  );
  const move = (event: KeyboardEvent): void => {
    const stops = [...(dialog.current?.querySelectorAll<HTMLElement>("input, a") ?? [])];
    const at = event.target instanceof HTMLElement ? stops.indexOf(event.target) : -1;
    if (event.key === "ArrowDown") stops[at + 1]?.focus();
    else if (event.key === "ArrowUp") stops[at - 1]?.focus();
    else if (event.key === "Enter" && at === 0) stops[1 + Math.max(0, listed.indexOf(typed))]?.click();
    else return;
    event.preventDefault();
  };
  return (
    <dialog
      ref={dialog}
      className="choices"
      aria-label="Choose a workspace"
      onClose={onClose}
      onKeyDown={move}
      onClick={({ target }) => target === dialog.current && close()}
    >
      <label className="field">
        <Icon name="search" />
        <input
          aria-label="Workspace"
          placeholder="A name, or a glob such as eu-1/*"
          spellCheck={false}
          autoCapitalize="none"
          value={text}
          onChange={({ target }) => setText(target.value)}
        />
      </label>
      <ul>
        {listed.map((name) => choice(name))}
        {typed && !listed.includes(typed) && choice(typed, isGlob(typed) ? "every match" : "as typed")}
      </ul>
      {found.length > listed.length && (
        <p className="dim">{figure(found.length - listed.length)} more. Type to narrow.</p>
      )}
      {freshness.type === "replaying" && <p className="dim">Loading…</p>}
      {freshness.type === "synced" && names?.length === 0 && <p className="dim">No workspace holds a record.</p>}
      {freshness.type === "stale" && (
        <p className="yellow">
          The list is not known. <Prose text={causeOf(freshness)} />
        </p>
      )}
    </dialog>
  );
}
