// The quiet tenant's subscriber. It has a process to itself, so that no load delays what it notes.
import { offer } from "../../bench/child.ts";
import type { Login } from "../broker.ts";
import { connectLibrary } from "./library.ts";

const arrivals: { version: number; at: number }[] = [];
const staleReasons: string[] = [];

const calls = {
  async follow(login: Login, workspace: string) {
    const { events } = (await connectLibrary(login)).workspace(workspace);
    const subscription = events.observe(
      (change) => {
        if (change.gone || change.truncated) return;
        arrivals.push({ version: Number(change.event.metadata.resourceVersion), at: Date.now() });
      },
      { onStatus: (status) => status.type === "stale" && staleReasons.push(status.reason) },
    );
    await subscription.synced;
    staleReasons.length = 0;
  },
  notes: () => ({ arrivals, staleReasons }),
};
export type QuietCalls = typeof calls;
offer(calls);
