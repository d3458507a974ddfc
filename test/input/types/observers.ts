// This file is compiled, and never run.
import type { Observer, Workspace } from "../../../src/client/index.ts";

export async function observe({ events }: Workspace, typed: Observer<"events">): Promise<number | undefined> {
  const held = new Map<string, unknown>();
  const names: string[] = [];
  events.observe((change) => held.set(change.key, change));
  events.observe((change) => names.push(change.name));
  events.observe(async (change) => (change.gone ? held.delete(change.key) : held.set(change.key, change)));
  events.observe((change) => (change.gone ? held.delete(change.key) : { requeueAfterMs: 5 }));
  events.observe((change, { signal }) => events.get(change.name, { signal }));
  events.observe(typed);
  // @ts-expect-error A delay is a number.
  events.observe(() => ({ requeueAfterMs: "5s" }));
  // @ts-expect-error A delay is a number.
  events.observe(async () => ({ requeueAfterMs: "5s" }));
  const outcome = await typed(await events.waitFor(() => true), { signal: AbortSignal.abort() });
  return outcome ? outcome.requeueAfterMs : undefined;
}
