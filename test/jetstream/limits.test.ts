// Servers and accounts with limits, as hosted NATS has them: the bus fits them, or says which one it has met.
import { nanos } from "@nats-io/transport-node";
import { describe, expect, it } from "vitest";
import { record, streamOf, subjects } from "../bus/harness.ts";
import { groupsOn } from "../groups/harness.ts";
import { anEvent, eventually, privateNats, rejectionOf, runCli } from "../support/index.ts";
import { accountWith, fillStore, natsWith, placeOn } from "./harness.ts";

const MiB = 2 ** 20;
const names = (changes) => changes.map(({ name }) => name);

describe.concurrent("the bus fits", () => {
  it("a server's limit on the size of a pull", async () => {
    const { admin, newBus, reader, remote, doctor } = await placeOn(await natsWith("limits { max_request_batch: 2 }"));
    for (const name of ["b", "c", "d", "e"]) await admin.create(anEvent(name));
    await newBus().start();
    const events = await reader();
    expect(names(await events.list({ timeoutMs: 10_000 }))).toEqual(["a", "b", "c", "d", "e"]);
    for (const [group, topic] of Object.entries({ led: await remote(), streamed: events })) {
      const member = record(topic, { group, concurrency: 8 });
      await member.subscription.synced;
      expect(member.names()).toEqual(["a", "b", "c", "d", "e"]);
    }
    expect(await doctor()).toEqual([]);
  });

  it("an account that requires a size of each stream, once it is given one", async () => {
    const limits = "max_file: 64MB, max_mem: 0, max_streams: 2, max_ack_pending: 10, max_bytes_required: true";
    const nats = await privateNats({ config: accountWith(limits) });
    const { newBus, reader, remote, doctor } = await placeOn(nats);
    expect(await doctor()).toEqual([expect.stringMatching(/^failed storage: .*give --stream-max-bytes/)]);
    await expect(newBus().start()).rejects.toThrow("give --stream-max-bytes");
    // The lease bucket needs room beside the stream.
    expect(await doctor({ streamMaxBytes: 64 * MiB })).toEqual([expect.stringMatching(/smaller --stream-max-bytes/)]);

    expect(await doctor({ streamMaxBytes: 32 * MiB })).toEqual([]);
    await newBus({ streamMaxBytes: 32 * MiB }).start();
    const events = await reader();
    expect(names(await events.list())).toEqual(["a"]);
    for (const member of [record(await remote(), { group: "led" }), record(events, { group: "streamed" })])
      await eventually(() => member.names().length === 1);
    const { manager, info } = await streamOf(nats);
    expect((await info()).config.max_bytes).toBe(32 * MiB);
    expect((await manager.streams.info(`KV_${subjects.leaseBucket}`)).config.max_bytes).toBe(MiB);
    expect(await doctor()).toEqual([]);
  });

  it.each(["remote", "reader"])(
    "a limit on consumers that are used up before a leader takes over (%s)",
    async (mode) => {
      const nats = await privateNats({ config: accountWith("max_consumers: 2") });
      const { admin, newBus, reader, [mode]: joining } = await placeOn(nats);
      const first = newBus();
      await first.start();
      const events = await reader();
      const [member, plain] = [record(await joining(), { group: "g" }), record(events)];
      await Promise.all([member.subscription.synced, plain.subscription.synced]);
      await first.close();

      await admin.create(anEvent("b"));
      await newBus().start();
      await eventually(() =>
        expect([member.names(), plain.names()]).toEqual([
          ["a", "b"],
          ["a", "b"],
        ]),
      );
      await plain.until("synced");
    },
  );

  it("an account's limit on a message's size", async () => {
    const config = "accounts { a { jetstream: on, limits { max_payload: 4000 }, users: [{ user: u, password: p }] } }";
    const nats = await privateNats({ config: `${config}\nno_auth_user: u` });
    const { admin, newBus, reader, doctor } = await placeOn(nats);
    await admin.create(anEvent("large", "c", { spec: { ciphertext: "x".repeat(10_000) } }));
    await newBus().start();
    expect(await (await reader()).list()).toMatchObject([{ name: "a" }, { name: "large", truncated: true }]);
    expect(await doctor()).toEqual([]);
  });
});

describe.concurrent("a refusal is named by the log, readiness, doctor, status and the subscriber", () => {
  it.each([
    ["server's", () => natsWith("max_file_store: 4MB"), /server's JetStream store is full.*max_file_store/],
    ["account's", () => privateNats({ config: accountWith("max_file: 4MB") }), /account's JetStream store is full/],
  ])("when another stream fills the %s store", async (store, start, cause) => {
    const nats = await start();
    const { admin, newBus, reader, remote, doctor, logs } = await placeOn(nats, { leaseTtlMs: 2_000 });
    const [first, second] = [newBus(), newBus()];
    await Promise.all([first.start(), second.start()]);
    const events = await reader();
    const [seen, member] = [record(events), record(await remote(), { group: "g" })];
    await Promise.all([seen.subscription.synced, member.subscription.synced]);

    const free = await fillStore(nats);
    await admin.create(anEvent("b"));
    // A server's full store takes no lease, and an account's may still take a renewal.
    const isTold = (bus) => !bus.readiness().ready && cause.test(JSON.stringify(bus.readiness()));
    await eventually(() => [first, second].filter(isTold).length >= (store === "server's" ? 2 : 1));
    expect(logs.text()).toMatch(cause);
    for (const { subscription } of [seen, member]) {
      await eventually(() =>
        expect(subscription.status).toMatchObject({ reason: "repairing", detail: expect.stringMatching(cause) }),
      );
    }
    // In a full account the lease can come and go, and between two leaders nobody answers.
    await eventually(async () => expect((await rejectionOf(events.list({ timeoutMs: 500 }))).message).toMatch(cause));
    await eventually(async () => expect(await doctor()).toEqual([expect.stringMatching(cause)]));
    await eventually(async () => {
      const { stdout } = await runCli(["status", "--nats", nats.url]);
      expect(stdout).toMatch(cause);
      expect(stdout).not.toContain("forget");
    });

    await free();
    for (const watcher of [seen, member]) {
      await eventually(() => expect(watcher.names()).toEqual(["a", "b"]));
      await watcher.until("synced");
    }
    expect(logs.matching(/purging it/)).toEqual([]);
  });

  it("when a full account has lost the lease", async () => {
    const nats = await privateNats({ config: accountWith("max_file: 4MB") });
    const bus = (await placeOn(nats)).newBus();
    await bus.start();
    await bus.close();
    await (await streamOf(nats)).manager.streams.purge(`KV_${subjects.leaseBucket}`);
    const status = async () => (await runCli(["status", "--nats", nats.url])).stdout;
    expect(await status()).toMatch(/^CONTRACTBUS on [^!]*$/);
    await fillStore(nats);
    expect(await status()).toMatch(/no source can hold a lease: the account's JetStream store is full/);
  });

  it("when the store is full before the bus has ever run", async () => {
    const nats = await natsWith("max_file_store: 4MB");
    const { newBus, reader, doctor } = await placeOn(nats);
    const free = await fillStore(nats);
    expect(await doctor()).toEqual([expect.stringMatching(/^failed storage: .*store is full/)]);
    const started = newBus().start();
    const seen = record(await reader());
    await eventually(() => expect(seen.subscription.status.detail).toMatch(/store is full/));
    await free();
    await started;
    await seen.until("synced");
    expect((await (await streamOf(nats)).manager.streams.names().next()).sort()).toEqual([
      "CONTRACTBUS",
      "KV_CONTRACTBUS_LEASES",
    ]);
  });

  it("when the account has no room for the streams", async () => {
    const nats = await privateNats({ config: accountWith("max_streams: 2") });
    const { manager } = await streamOf(nats);
    for (const name of ["X", "Y"]) await manager.streams.add({ name });
    const { newBus, reader, doctor } = await placeOn(nats);
    expect(await doctor()).toEqual([expect.stringMatching(/max_streams/)]);
    const bus = newBus();
    const started = bus.start();
    const seen = record(await reader());
    await eventually(() => expect(seen.subscription.status.detail).toMatch(/max_streams/));
    expect(bus.readiness().sources[0].detail).toMatch(/max_streams/);
    for (const name of ["X", "Y"]) await manager.streams.delete(name);
    await started;
    await seen.until("synced");
  });

  it("when the stream is full, and a larger --stream-max-bytes mends it", async () => {
    const nats = await privateNats();
    const { admin, newBus, reader, doctor } = await placeOn(nats, { streamMaxBytes: MiB });
    const small = newBus();
    await small.start();
    for (const name of ["b", "c"])
      await admin.create(anEvent(name, "c", { spec: { ciphertext: "x".repeat(600_000) } }));
    const seen = record(await reader());
    await eventually(() => expect(seen.subscription.status.detail).toMatch(/raise --stream-max-bytes/));
    expect(await doctor()).toEqual([expect.stringMatching(/raise --stream-max-bytes/)]);
    await small.close();

    const large = newBus({ streamMaxBytes: 4 * MiB });
    await large.start();
    await eventually(() => expect(seen.names()).toEqual(["a", "b", "c"]));
    await large.close();
    await expect(newBus().start()).rejects.toThrow(/already holds \d+ bytes: raise --stream-max-bytes/);
  });

  it.each(["remote", "reader"])("when the consumers are used up, until one is free (%s)", async (mode) => {
    const {
      newBus,
      reader,
      doctor,
      [mode]: joining,
    } = await placeOn(await privateNats({ config: accountWith("max_consumers: 2") }));
    const bus = newBus();
    await bus.start();
    expect(await doctor()).toEqual([expect.stringMatching(/^warning consumers: .* of at most 2 consumers/)]);
    const events = await reader();
    const [first, second] = [record(events), record(events)];
    await Promise.all([first.subscription.synced, second.subscription.synced]);

    const [late, member] = [record(events), record(await joining(), { group: "g" })];
    for (const { subscription } of [late, member]) {
      await eventually(() => expect(subscription.status.detail).toMatch(/raise max_consumers/));
    }
    await eventually(() => expect(bus.readiness().sources[0].problems.consumers).toMatch(/raise max_consumers/));
    // A subscriber that is slow to get an answer replaces its consumer, which frees one for a moment.
    await eventually(async () =>
      expect(await doctor()).toEqual([expect.stringMatching(/^failed reading: .*raise max_consumers/)]),
    );
    await Promise.all([first.subscription.close(), second.subscription.close()]);
    await Promise.all([late.subscription.synced, member.subscription.synced]);
  });

  it("when a group has more idle members on the stream than its consumer allows", async () => {
    const nats = await privateNats();
    const { newBus, reader } = await placeOn(nats);
    await newBus().start();
    const events = await reader();
    const founder = record(events, { group: "g" });
    await founder.subscription.synced;
    await founder.subscription.close();
    const { manager } = await streamOf(nats);
    const [{ config }] = await (await groupsOn(nats)).consumers("g");
    await manager.consumers.delete(subjects.stream, config.name);
    await manager.consumers.add(subjects.stream, { ...config, max_waiting: 1, max_expires: nanos(1_000) });

    const members = [record(events, { group: "g" }), record(events, { group: "g" })];
    await eventually(() => members.some(({ subscription }) => /MaxWaiting/.test(subscription.status.detail)));
    await eventually(() => members.some((member) => member.names().includes("a")));
  });
});

describe.concurrent("doctor fails", () => {
  it.each([
    ["server's store", () => natsWith("max_file_store: 64MB")],
    ["account's store", () => privateNats({ config: accountWith("max_file: 64MB, max_streams: 2") })],
    ["account's largest stream", () => privateNats({ config: accountWith("disk_max_stream_bytes: 50MB") })],
  ])("a --stream-max-bytes that the %s cannot grow to", async (_, start) => {
    const { newBus, doctor } = await placeOn(await start());
    const bus = newBus({ streamMaxBytes: 32 * MiB });
    await bus.start();
    await bus.close();
    expect(await doctor({ streamMaxBytes: 128 * MiB })).toEqual([
      expect.stringMatching(/^failed storage: .*smaller --stream-max-bytes/),
    ]);
    expect(await doctor({ streamMaxBytes: 48 * MiB })).toEqual([]);
    await newBus({ streamMaxBytes: 48 * MiB }).start();
  });

  it("a limit on subscriptions, until it is one under which a bus serves", async () => {
    const nats = await privateNats({ config: "max_subscriptions: 10" });
    const { newBus, reader, doctor, logs } = await placeOn(nats, { allowWrites: true });
    const [failure] = await doctor();
    expect(failure).toMatch(/^failed subscriptions: .*raise max_subscriptions/);
    await nats.restart({ config: `max_subscriptions: ${Number(/up to (\d+)/.exec(failure)[1]) + 1}` });
    expect(await doctor()).toEqual([]);
    await newBus().start();
    const events = await reader();
    await events.create({ name: "b", spec: {} });
    await eventually(async () => expect(names(await events.list())).toEqual(["a", "b"]));
    expect(logs.text()).not.toContain("max_subscriptions");
  });
});

it("doctor takes over the trial stream that a killed doctor left, and leaves none", async () => {
  const nats = await privateNats();
  const { manager } = await streamOf(nats);
  await manager.streams.add({ name: subjects.trialStream, subjects: [subjects.trial] });
  expect(await (await placeOn(nats)).doctor()).toEqual([]);
  expect(await manager.streams.names().next()).toEqual([]);
});

it("doctor warns of a stream with no max_consumers, and of settings that it does not have", async () => {
  const nats = await privateNats();
  const { newBus, doctor, logs } = await placeOn(nats, { streamStorage: "memory" });
  const config = { name: subjects.stream, subjects: [subjects.allState, subjects.epoch], max_msgs_per_subject: 1 };
  await (await streamOf(nats)).manager.streams.add(config);
  expect(await doctor()).toEqual([
    expect.stringMatching(/^warning stream: --stream-storage is memory, but/),
    expect.stringMatching(/^warning consumers: CONTRACTBUS sets no max_consumers/),
  ]);
  await newBus().start();
  expect(logs.text()).toMatch(/--stream-storage is memory, but/);
});
