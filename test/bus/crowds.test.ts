import { headers } from "@nats-io/transport-node";
import { expect, test } from "vitest";
import { STATUS_HEADERS } from "../../api/status.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { ensureStream } from "../../internal/nats/stream/stream.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { closedAfter, eventually, privateNats } from "../support/index.ts";
import { connectToStream } from "../support/stream-client.ts";
import { record, setUp, streamOf, subjects } from "./harness.ts";

const FEW_CONSUMERS = `
  no_auth_user: app
  accounts { APP { jetstream { max_consumers: 50 }, users: [{ user: app, password: app }] } }`;

async function consumerLimit(config?: string) {
  const nats = await privateNats({ config });
  const link = closedAfter(await openConnection({ servers: nats.url }, new Telemetry().log));
  await ensureStream(link, { replicas: 1, storage: "memory" });
  return (await (await streamOf(nats)).info()).config.max_consumers;
}

test("the stream names its own limit on consumers, unless the account allows fewer", async () => {
  expect(await consumerLimit()).toBe(100_000);
  expect(await consumerLimit(FEW_CONSUMERS)).toBeLessThanOrEqual(50);
});

test("a leader answers about a turn only to those who want one", async () => {
  const { nats, workspace, ws } = await setUp("stream");
  await record(ws.events).until("synced");
  const { connection } = await streamOf(nats);
  const wanting = headers();
  wanting.set(STATUS_HEADERS.turn, "wanted");
  const ask = (options?) => connection.request(subjects.status(workspace, "events"), "", options);
  expect((await ask()).headers.has(STATUS_HEADERS.turn)).toBe(false);
  expect((await ask({ headers: wanting, timeout: 5_000 })).headers.get(STATUS_HEADERS.turn)).toBe("now");
});

/** A stream with a leader that answers what it is told to, and a subscriber of it. */
async function withScriptedLeader(turn: string) {
  const nats = await privateNats();
  const { connection, manager } = await streamOf(nats);
  await manager.streams.add({ name: subjects.stream, subjects: [subjects.allState] });
  const creations = connection.subscribe("$JS.API.CONSUMER.CREATE.>");
  const leader = { turn, status: { synced: true, epoch: "e" } as object };
  const asked = connection.subscribe(subjects.status("w", "events"), {
    callback: (_, request) => {
      const told = headers();
      for (const name of ["term", "sequence", "last"]) told.set(STATUS_HEADERS[name], "0");
      if (request.headers?.has(STATUS_HEADERS.turn)) told.set(STATUS_HEADERS.turn, leader.turn);
      request.respond(JSON.stringify(leader.status), { headers: told });
    },
  });
  await connection.flush();
  const seen = record(closedAfter(await connectToStream({ servers: nats.url })).workspace("w").events);
  const asksOften = () => {
    const before = asked.getReceived();
    return eventually(() => asked.getReceived() >= before + 3);
  };
  return { manager, creations, leader, seen, asksOften };
}

test("a subscriber makes no consumer until it is given its turn", async () => {
  const { creations, leader, seen, asksOften } = await withScriptedLeader("later");
  await asksOften();
  expect(creations.getReceived()).toBe(0);
  leader.turn = "now";
  await seen.until("synced");
  expect(seen.story()).toEqual(["synced"]);
});

test("a lost consumer is not replaced during a repair, but is while the source is down", async () => {
  const { manager, creations, leader, seen, asksOften } = await withScriptedLeader("now");
  await seen.until("synced");
  leader.status = { synced: false, reason: "repairing" };
  await seen.until("stale", "repairing");
  const [{ name }] = await manager.consumers.list(subjects.stream).next();
  await manager.consumers.delete(subjects.stream, name);
  await asksOften();
  expect(creations.getReceived()).toBe(1);
  leader.status = { synced: false, reason: "source-down" };
  await eventually(() => creations.getReceived() === 2);
});
