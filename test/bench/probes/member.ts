// One member of a group, on the client of the build that it is given.
import { join } from "node:path";
import type { connect } from "contractbus/client";
import { offer } from "../child.ts";
import { type Handling, sharedNow } from "../handling.ts";

const handlings: Handling[] = [];
let bus: Awaited<ReturnType<typeof connect>>;
let synced: Promise<unknown>;

offer({
  async connect(directory: string, servers: string) {
    bus = await (await import(join(directory, "dist/src/client/index.js"))).connect({ servers });
  },

  /** Gives the time of the join. */
  join(workspace: string, group: string) {
    const joinedAt = sharedNow();
    const { events } = bus.workspace(workspace);
    ({ synced } = events.observe(({ name, gone }) => void handlings.push({ name, gone, at: sharedNow() }), { group }));
    return joinedAt;
  },

  count: () => handlings.length,
  handlings: () => handlings,
  synced: () => synced,
});
