import { createHash } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { connect, wsconnect } from "@nats-io/transport-node";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { isNotEnabledError, sendRaw, serverDomain, sizeOf } from "../../internal/nats/connection/nats-internals.ts";
import { natsWith } from "../jetstream/harness.ts";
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

test("nats.js is pinned to the release whose internals nats-internals.ts was written against", async () => {
  const read = (path) => readFile(join(ROOT, path), "utf8");
  const { dependencies } = JSON.parse(await read("package.json"));
  const versions = Object.entries(dependencies).filter(([name]) => name.startsWith("@nats-io/"));
  expect(new Set(versions.map(([, version]) => version))).toEqual(new Set(["3.4.0"]));

  const sources = ["protocol", "nats", "heartbeats", "muxsubscription", "msg"].map((name) =>
    read(`node_modules/@nats-io/nats-core/lib/${name}.js`),
  );
  const digest = createHash("sha256")
    .update((await Promise.all(sources)).join(""))
    .digest("hex");
  expect(digest, "read what changed against internal/nats/connection/nats-internals.ts, then note the new digest").toBe(
    "3dbf7919f9bd3305ec3ea9a3c941b52ebb14a8b3b86f165844908dff43c18ff0",
  );
});

test("nats.js still sends raw bytes, and gives a message's size", async () => {
  const { link } = await linked({ servers: (await privateNats({ jetstream: false })).url });
  const messages = link.connection.subscribe("subject", { max: 1 });
  const [head, body] = ["NATS/1.0\r\nA: b\r\n\r\n", "body"];
  const line = `HPUB subject reply ${head.length} ${head.length + body.length}\r\n`;
  sendRaw(link.connection, Buffer.from(`${line}${head}${body}\r\n`));
  const { value: message } = await messages[Symbol.asyncIterator]().next();
  expect([message.string(), sizeOf(message)]).toEqual([body, `subjectreply${head}${body}`.length]);
});

test("nats.js still keeps the server's domain, and names the error of a write that no stream takes", async () => {
  const { link } = await linked({ servers: (await natsWith("domain: hub")).url });
  expect(serverDomain(link.connection)).toBe("hub");
  await expect(link.jetstream.publish("no.stream")).rejects.toSatisfy(isNotEnabledError);
});

test("no other file of the source names an internal of nats.js", async () => {
  const internals = /@nats-io\/[\w-]+\/|\b(NatsConnection|Subscription|Msg|MsgHdrs)Impl\b|\bProtocolHandler\b/;
  const found = [];
  for (const folder of ["api", "internal", "src"]) {
    const files = await readdir(join(ROOT, folder), { recursive: true });
    for (const file of files.filter((name) => name.endsWith(".ts"))) {
      if (internals.test(await readFile(join(ROOT, folder, file), "utf8"))) found.push(join(folder, file));
    }
  }
  expect(found).toEqual(["internal/nats/connection/nats-internals.ts"]);
});
