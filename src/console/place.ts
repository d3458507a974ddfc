// What the console shows is in the URL's query, so that it needs no route but `/`.
import { useMemo, useSyncExternalStore } from "react";

const PARAMETERS = [
  "view",
  "workspace",
  "topic",
  "contract",
  "labels",
  "fields",
  "search",
  /** The open record's id, and under a glob its workspace. */
  "record",
  "in",
  "tab",
  /** Narrows an operator's groups to `workspace`. */
  "only",
] as const;

/** Each value is the user's text. An empty one counts as absent. */
export type Place = { readonly [Name in (typeof PARAMETERS)[number]]?: string | undefined };

const listeners = new Set<() => void>();

export function usePlace(): Place {
  const query = useSyncExternalStore(subscribe, () => location.search);
  return useMemo(() => {
    const given = new URLSearchParams(query);
    return Object.fromEntries(PARAMETERS.map((name) => [name, given.get(name) || undefined]));
  }, [query]);
}

export function hrefOf(place: Place): string {
  const query = new URLSearchParams(PARAMETERS.flatMap((name) => (place[name] ? [[name, place[name]]] : [])));
  return `?${String(query).replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
}

/** `replace` leaves no step for Back. */
export function go(place: Place, how: "push" | "replace" = "push"): void {
  const href = hrefOf(place);
  if (href === location.search) return;
  history[`${how}State`](null, "", href);
  for (const listener of listeners) listener();
}

export function withoutRecord(place: Place): Place {
  return { ...place, record: undefined, in: undefined, tab: undefined };
}

export function placeOfRecord(workspace: string, topic: string, record: string, tab?: string): Place {
  return { view: "workspace", workspace, topic, record, tab };
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  addEventListener("popstate", listener);
  return () => {
    listeners.delete(listener);
    removeEventListener("popstate", listener);
  };
}
