import { type Child, startProbe } from "./child.ts";
import { checkHolding, type Holding } from "./holding.ts";
import type { EventItem } from "./input.ts";
import type { StreamRequest } from "./probes/callers.ts";

/** What one caller asks for, and the events that it must then hold. */
export interface Caller extends StreamRequest {
  readonly events: readonly EventItem[];
}

/** Opens a stream for each caller in a process of their own, runs `work` once all are synced, and checks what they hold. */
export async function withCallers(
  server: { readonly url: string; readonly ca?: string },
  callers: readonly Caller[],
  work: (probe: Child) => Promise<void>,
): Promise<void> {
  const probe = startProbe("callers");
  try {
    const requests = callers.map(({ path, token }) => ({ path, token }));
    await probe.call("open", server, requests);
    await work(probe);
    const holdings = await probe.call<Holding[]>("holdings");
    for (const [index, { events }] of callers.entries()) checkHolding(holdings[index] ?? {}, events);
  } finally {
    await probe.stop();
  }
}
