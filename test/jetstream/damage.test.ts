// A stream that contradicts itself, as nats-server's file store can after a crash. A proxy garbles the bus's requests,
// so that a real server of any version shows the fault. test/faults has the crash itself.
import { once } from "node:events";
import { createServer, connect as dial } from "node:net";
import { describe, expect, it } from "vitest";
import { record, streamOf, subjects } from "../bus/harness.ts";
import { cleanUp, eventually, privateNats } from "../support/index.ts";
import { placeOn } from "./harness.ts";

const refuseWrites = (text) =>
  text.replace(
    /(\.c\.a \S+ \d+ \d+\r\nNATS\/1.0\r\n[\w-]+Sequence: )(\d+)/g,
    (_, head, n) => head + "9".repeat(n.length),
  );
const FAULTS = {
  "cannot find a record by its subject": (text) => refuseWrites(text).replaceAll('.c.a"}', '.c.z"}'),
  "refuses the writes to a record": refuseWrites,
  "takes each new epoch and loses it": (text) =>
    refuseWrites(text)
      .replaceAll('.epoch"}', '.epocx"}')
      .replace(/(\.epoch \S+ \d+ \d+\r\nNATS\/1.0\r\n)Nats-/g, "$1Void-"),
};

/** Applies `garble` to all that the bus sends, from `begin` until the bus sends `cure`. */
async function damagedUntil(cure: string, garble) {
  const nats = await privateNats();
  let isDamaged = false;
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = dial({ host: "127.0.0.1", port: nats.port, noDelay: true });
    client.setEncoding("latin1").on("data", (text) => {
      if (text.includes(cure)) isDamaged = false;
      upstream.write(isDamaged ? garble(text) : text, "latin1");
    });
    upstream.pipe(client);
    for (const socket of [client, upstream])
      socket.on("error", () => {}).on("close", () => client.destroy() && upstream.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => server.close());

  const place = await placeOn({ url: `nats://127.0.0.1:${server.address().port}` }, { streamMaxBytes: 2 ** 24 });
  const bus = place.newBus();
  await bus.start();
  const events = await place.reader({ servers: nats.url });
  const seen = record(events);
  const led = record(await place.remote({ servers: nats.url }), { group: "led" });
  const watchers = [seen, led, record(events, { group: "streamed" })];
  await Promise.all(watchers.map(({ subscription }) => subscription.synced));
  isDamaged = true;
  await place.admin.patchStatus(place.a, { phase: "Received" });
  const mended = () =>
    eventually(() => watchers.every((one) => one.get("a").event.status?.phase === "Received"), 100_000);
  return { ...place, nats, bus, seen, led, mended };
}

describe.concurrent("repair escalates", () => {
  it.each(Object.keys(FAULTS))("to a purge, on a stream that %s", { timeout: 120_000 }, async (fault) => {
    const { mended, seen, logs } = await damagedUntil("PUB $JS.API.STREAM.PURGE", FAULTS[fault]);
    await mended();
    expect(seen.story()).not.toContain("-a");
    expect(logs.matching(/purging it/)).toHaveLength(1);
    expect(logs.matching(/deleting it/)).toHaveLength(0);
  });

  const [hidesRecord] = Object.values(FAULTS);

  it("to a new stream with the same settings, where a purge does not help", { timeout: 120_000 }, async () => {
    const { mended, seen, nats } = await damagedUntil("PUB $JS.API.STREAM.DELETE", hidesRecord);
    await (await streamOf(nats)).manager.streams.update(subjects.stream, { description: "an operator's" });
    await mended();
    expect(seen.story()).not.toContain("-a");
    const { config } = await (await streamOf(nats)).info();
    expect(config).toMatchObject({ description: "an operator's", max_bytes: 2 ** 24 });
  });

  it("and then waits and says so, where nothing helps", { timeout: 120_000 }, async () => {
    const { bus, seen, led } = await damagedUntil("no cure", hidesRecord);
    const advice = /damaged again after the bus made it anew.*upgrade nats-server/;
    await eventually(() => expect(bus.readiness().sources[0].detail).toMatch(advice), 100_000);
    for (const { subscription } of [seen, led])
      await eventually(() => expect(subscription.status.detail).toMatch(advice));
    expect(seen.names()).toEqual(["a"]);
  });
});

it("an operator's removals are repaired one by one, however many there are", async () => {
  const nats = await privateNats();
  const { newBus, workspace, logs } = await placeOn(nats);
  await newBus().start();
  const stream = await streamOf(nats);
  for (let count = 0; count < 4; count++) {
    const { epoch } = await eventually(async () => {
      const status = await stream.status(workspace);
      return status.synced && status;
    });
    await stream.manager.streams.purge(subjects.stream, { filter: subjects.allState });
    await eventually(async () => ![epoch, undefined].includes((await stream.status(workspace)).epoch));
  }
  expect(logs.matching(/purging it|deleting it/)).toEqual([]);
});
