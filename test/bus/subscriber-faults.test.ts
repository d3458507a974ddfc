import { expect, test, vi } from "vitest";
import { Wakeup } from "../../internal/async/wakeup.ts";
import { cleanUp, closedAfter, eventually, privateNats } from "../support/index.ts";
import { connectToStream } from "../support/stream-client.ts";
import { record, streamOf, subjects } from "./harness.ts";

const DENYING_CONSUMER_INFO = `
  no_auth_user: admin
  authorization {
    users: [
      { user: admin, password: admin }
      { user: reader, password: reader, permissions: { publish: { deny: "$JS.API.CONSUMER.INFO.>" } } }
    ]
  }`;

/** Collects the length of each wait that runs its full time. A wait that `fire` cuts short is left out. */
function completedWaits(): number[] {
  const waits: number[] = [];
  const fired = new Set<Wakeup>();
  const { fire, wait } = Wakeup.prototype;
  vi.spyOn(Wakeup.prototype, "fire").mockImplementation(function (this: Wakeup) {
    fired.add(this);
    fire.call(this);
  });
  vi.spyOn(Wakeup.prototype, "wait").mockImplementation(async function (this: Wakeup, ms, signal) {
    await wait.call(this, ms, signal);
    if (!fired.delete(this) && !signal.aborted) waits.push(ms);
  });
  cleanUp(() => void vi.restoreAllMocks());
  return waits;
}

test("a subscriber whose every replay fails waits longer before each", async () => {
  const nats = await privateNats({ config: DENYING_CONSUMER_INFO });
  const { connection, manager } = await streamOf(nats);
  await manager.streams.add({ name: subjects.stream, subjects: [subjects.allState] });
  const waits = completedWaits();
  let replays = 0;
  connection.subscribe("$JS.API.CONSUMER.CREATE.>", { callback: () => void replays++ });
  await connection.flush();
  const client = closedAfter(await connectToStream({ servers: nats.url, user: "reader", password: "reader" }));
  await record(client.workspace("w").events).until("stale", "forbidden");
  await eventually(() => replays >= 7);
  const between = waits.slice(0, 6);
  expect(between).toHaveLength(6);
  expect(between).toEqual(between.toSorted((a, b) => a - b));
  expect(between.reduce((sum, ms) => sum + ms)).toBeGreaterThan(1_500);
});
