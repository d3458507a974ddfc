import { useEffect, useMemo, useSyncExternalStore } from "react";
import { childController } from "../../../internal/async/index.ts";
import type { Selector } from "../../../internal/runtime/feed.ts";
import { LiveRecords, type Snapshot } from "./live-records.ts";
import { useSession } from "./session.ts";

/** Subscribes anew whenever `selector` is another object. While `isWanted` is false, it reads and holds nothing. */
export function useRecords(selector: Selector, isWanted = true): [LiveRecords, Snapshot] {
  const { feed } = useSession();
  const [records, isRead] = useMemo(() => [new LiveRecords(selector), isWanted] as const, [selector, isWanted]);
  useEffect(() => {
    const ending = childController();
    if (isRead) feed(records.selector, records, ending.signal);
    return () => ending.abort();
  }, [feed, records, isRead]);
  return [records, useSyncExternalStore(records.subscribe, records.snapshot)];
}
