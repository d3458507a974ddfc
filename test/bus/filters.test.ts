import { beforeAll, describe, expect, it } from "vitest";
import { connect } from "../../src/index.ts";
import { createTestBus } from "../../src/testing/index.ts";
import { anEvent, closedAfter, eventually, freshWorkspace, privateNats, uniqueName } from "../support/index.ts";
import { behavesAsFilters, onTheCluster } from "./filters-behaviour.ts";
import { startedBus, streamOf, subjects } from "./harness.ts";

const USERS = [
  { user: "anyone", password: "secret" },
  { user: "released", password: "secret", permissions: { publish: { deny: ["*.watch.>", "*.sources.*.watch.>"] } } },
];

let place, nats, bus;

beforeAll(async () => {
  const config = `authorization { users: ${JSON.stringify(USERS)} }\nno_auth_user: anyone`;
  [place, nats] = await Promise.all([freshWorkspace(), privateNats({ config })]);
  bus = await startedBus({ kubeconfig: place.kubeconfig, workspaces: [place.workspace], nats: { servers: nats.url } });
});

const WAYS = {
  embedded: () => onTheCluster(place, bus),
  "over the watch": async () => onTheCluster(place, closedAfter(await connect({ servers: nats.url }))),
  "over the stream, for a user who is denied the watch": async () =>
    onTheCluster(place, closedAfter(await connect({ servers: nats.url, user: "released", password: "secret" }))),
  "in memory"() {
    const client = closedAfter(createTestBus());
    const ws = client.workspace(place.workspace);
    return { place, client, put: ws.put, remove: ({ kind, metadata }) => ws.delete(kind, metadata.name) };
  },
};

describe.each(Object.keys(WAYS))("%s", (way) => behavesAsFilters(WAYS[way]));

it("over the watch, get costs one request, and names one record of each topic", async () => {
  const names = [uniqueName(), uniqueName()];
  for (const name of names) await place.admin.create(anEvent(name));
  await eventually(async () => bus.workspace(place.workspace).events.get(names[1]).then(Boolean));
  const client = closedAfter(await connect({ servers: nats.url, inboxPrefix: "_INBOX.counted" }));
  const { connection } = await streamOf(nats);
  const [requests, pages] = [[], []];
  connection.subscribe(">", {
    callback(_, message) {
      if (message.reply?.startsWith("_INBOX.counted")) requests.push(message.subject);
      if (message.subject.startsWith("_INBOX.counted")) pages.push(message.string());
    },
  });
  await connection.flush();

  expect(await client.workspace(place.workspace).events.get(names[0])).toMatchObject({ name: names[0] });
  await client.workspace(place.workspace).contracts.get("missing");
  await connection.flush();
  expect(requests).toEqual(["events", "contracts"].map((topic) => subjects.watch(place.workspace, topic)));

  pages.length = 0;
  expect(await client.workspaces("**").names()).toEqual([place.workspace]);
  await connection.flush();
  expect(pages.join().match(/"kind":"ContractEvent"/g)).toHaveLength(1);
});
