import { expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import { closedAfter, eventually, privateNats } from "../support/index.ts";
import { record, streamOf, subjects } from "./harness.ts";

const DENYING_CONSUMER_INFO = `
  no_auth_user: admin
  authorization {
    users: [
      { user: admin, password: admin }
      { user: reader, password: reader, permissions: { publish: { deny: "$JS.API.CONSUMER.INFO.>" } } }
    ]
  }`;

test("a subscriber whose every replay fails waits longer before each", async () => {
  const nats = await privateNats({ config: DENYING_CONSUMER_INFO });
  const { connection, manager } = await streamOf(nats);
  await manager.streams.add({ name: subjects.stream, subjects: [subjects.allState] });
  const createdAt = [];
  connection.subscribe("$JS.API.CONSUMER.CREATE.>", { callback: () => void createdAt.push(performance.now()) });
  await connection.flush();
  const client = closedAfter(await connect({ servers: nats.url, user: "reader", password: "reader" }));
  await record(client.workspace("w").events).until("stale", "forbidden");
  await eventually(() => createdAt.length >= 7);
  expect(createdAt[6] - createdAt[0]).toBeGreaterThan(1_500);
});
