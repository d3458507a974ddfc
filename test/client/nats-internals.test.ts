import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { connect, wsconnect } from "@nats-io/transport-node";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { closedAfter, eventually, freePort, privateNats, ROOT } from "../support/index.ts";
import { linked, mutualTls } from "./servers.ts";

test("the host program's nats.js connections and ours do not disturb each other", async () => {
  const [{ block, tls }, webSocketPort] = [await mutualTls(), await freePort()];
  const [secure, open] = await Promise.all([
    privateNats({ jetstream: false, config: block }),
    privateNats({ jetstream: false, config: `websocket { listen: "127.0.0.1:${webSocketPort}", no_tls: true }` }),
  ]);
  const patient = { reconnectTimeWait: 20, maxReconnectAttempts: -1 };
  const wsFactory = async (url) => ({ socket: new WebSocket(url), encrypted: false });
  const hostPrograms = [
    () => connect({ servers: open.url, ...patient }),
    () => wsconnect({ servers: `ws://127.0.0.1:${webSocketPort}`, wsFactory, ...patient }),
  ];
  const openOurs = () => linked({ servers: `tls://127.0.0.1:${secure.port}`, tls });

  for (const openTheirs of hostPrograms) {
    const before = await openOurs();
    const [during, theirs] = await Promise.all([openOurs(), openTheirs().then(closedAfter)]);
    await secure.restart();
    for (const { works } of [before, during]) await works();

    await openOurs();
    await open.restart();
    await eventually(() => theirs.rtt());
    await theirs.close();
  }
});

test("nats.js is pinned to the release whose internals protocol-client.ts was written against", async () => {
  const read = (path) => readFile(join(ROOT, path), "utf8");
  const { dependencies } = JSON.parse(await read("package.json"));
  const versions = Object.entries(dependencies).filter(([name]) => name.startsWith("@nats-io/"));
  expect(new Set(versions.map(([, version]) => version))).toEqual(new Set(["3.4.0"]));

  const sources = ["protocol", "nats", "heartbeats", "muxsubscription"].map((name) =>
    read(`node_modules/@nats-io/nats-core/lib/${name}.js`),
  );
  const digest = createHash("sha256")
    .update((await Promise.all(sources)).join(""))
    .digest("hex");
  expect(
    digest,
    "read what changed against internal/nats/connection/protocol-client.ts, then note the new digest",
  ).toBe("2ad31749f687f7ef95203034542aacd9410499bc7d0996e810e231ac5fcf302e");
});
