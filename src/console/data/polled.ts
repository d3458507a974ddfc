import { useEffect, useState } from "react";
import { childController, every } from "../../../internal/async/index.ts";
import { POLLING } from "../../../internal/remote/polling.ts";
import { type Freshness, LOADING, SYNCED, staleAfter } from "./freshness.ts";

export interface Polled<Value> {
  /** The last answer. It stays through an outage, but not once the caller has lost the right to it. */
  readonly value?: Value | undefined;
  readonly freshness: Freshness;
}

type Load<Value> = (signal: AbortSignal, last: Value | undefined) => Promise<Value>;

const UNANSWERED: Polled<never> = { freshness: LOADING };

/** Calls `load` again and again, and sooner after a failure, until `signal` aborts. */
function poll<Value>(
  load: Load<Value>,
  intervalMs: number,
  tell: (polled: Polled<Value>) => void,
  signal: AbortSignal,
): void {
  let polled: Polled<Value> = UNANSWERED;
  const once = async (): Promise<void> => {
    try {
      polled = { value: await load(signal, polled.value), freshness: SYNCED };
    } catch (error) {
      const freshness = staleAfter(error);
      polled = { value: freshness.reason === "forbidden" ? undefined : polled.value, freshness };
    }
    if (!signal.aborted) tell(polled);
  };
  const waitMs = (): number => (polled.freshness === SYNCED ? intervalMs : Math.min(intervalMs, POLLING.maxMs));
  void every(waitMs, once, { signal });
}

/** Starts afresh whenever `load` is another function, and asks nothing while there is none. */
export function usePolled<Value>(load: Load<Value> | undefined, intervalMs: number): Polled<Value> {
  const [state, setState] = useState<{ load: Load<Value>; polled: Polled<Value> }>();
  useEffect(() => {
    const ending = childController();
    if (load) poll(load, intervalMs, (polled) => setState({ load, polled }), ending.signal);
    return () => ending.abort();
  }, [load, intervalMs]);
  return state && state.load === load ? state.polled : UNANSWERED;
}

/** Polls for each of several sources on its own, so that one that hangs holds up no other. */
export function usePolledSources<Value>(
  sources: readonly string[],
  load: (source: string, ...rest: Parameters<Load<Value>>) => Promise<Value>,
  intervalMs: number,
): (Polled<Value> & { readonly source: string })[] {
  const [bySource, setBySource] = useState<ReadonlyMap<string, Polled<Value>>>(new Map());
  // No source's name holds a line break.
  const names = sources.join("\n");
  useEffect(() => {
    const ending = childController();
    for (const source of names.split("\n").filter(Boolean)) {
      const tell = (polled: Polled<Value>): void => setBySource((before) => new Map(before).set(source, polled));
      poll((signal, last) => load(source, signal, last), intervalMs, tell, ending.signal);
    }
    return () => ending.abort();
  }, [names, load, intervalMs]);
  return sources.map((source) => ({ source, ...(bySource.get(source) ?? UNANSWERED) }));
}
