// A leader skips what other leaders say that they wrote, and must still find every write that concerns it.
import { beforeAll, describe, expect, test } from "vitest";
import { MESSAGE_HEADERS } from "../../api/messages.ts";
import { type Claim, claimCovers } from "../../api/workspaces.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { REMEMBERED_SEQUENCES, RecentSequences } from "../../internal/nats/integrity/bitmaps.ts";
import { Ledger } from "../../internal/nats/integrity/ledger.ts";
import { superviseAudits } from "../../internal/nats/integrity/supervisor.ts";
import { Writer } from "../../internal/nats/publish/writer.ts";
import { answerWritten } from "../../internal/nats/services/written.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { anEvent, cleanUp, closedAfter, eventually, privateNats, uniqueName } from "../support/index.ts";
import { setUp, streamOf, subjects } from "./harness.ts";

let nats;
beforeAll(async () => {
  nats = await privateNats();
});

function sourceOf(name: string, claim: Claim = { kind: "kubernetes", name }, id?: string) {
  return { name, claim, owns: (workspace) => claimCovers(claim, workspace) || workspace === id };
}

const addressOf = (workspace, name) => ({ workspace, topic: "contracts", name });

/** A new bus. Each call of the result starts a process on it that leads these sources, without their leases. */
function newBus() {
  const bus = uniqueName("b");
  return async (...sources) => {
    const link = closedAfter(await openConnection({ servers: nats.url, bus }, new Telemetry().log));
    const stopping = new AbortController();
    cleanUp(() => stopping.abort());
    const audit = await superviseAudits(link, { replicas: 1, storage: "memory" }, new Telemetry(), stopping.signal)();
    const writer = new Writer(link, audit.sequences, audit.signal);
    answerWritten(link, audit);
    /** The names of the records that its ledgers took as another writer's. */
    const found = [];
    async function lead(source) {
      const [ledger, leading] = [new Ledger(source), new AbortController()];
      ledger.onForeign = ({ name }) => found.push(name);
      await audit.join(ledger, source, leading.signal);
      return { ledger, leave: () => leading.abort() };
    }
    const terms = await Promise.all(sources.map(lead));
    const write = (workspace, name, source = workspace) =>
      writer.write(link.subjects.state(addressOf(workspace, name)), "any", {
        headers: `${MESSAGE_HEADERS.source}: ${source}\r\n`,
        body: ["", "", ""],
        bodyBytes: 0,
      });
    /** As another program, which accounts for nothing. */
    const forge = (workspace, name) => link.jetstream.publish(link.subjects.state(addressOf(workspace, name)));
    const check = async () => expect(await audit.holds()).toBe(true);
    const consumers = async () => (await (await link.manager).streams.info(link.subjects.stream)).state.consumer_count;
    await link.connection.flush();
    return { link, audit, terms, found, lead, write, forge, check, consumers };
  };
}

describe.concurrent("a leader", () => {
  test("reads nothing of what the leaders of other sources write", async () => {
    // On a busy machine an answer may come too late, and the messages are then read.
    await eventually(async () => {
      const start = newBus();
      const [a, b, c] = [await start(sourceOf("a")), await start(sourceOf("b")), await start(sourceOf("c"))];
      const writes = Array.from({ length: 50 }, (_, n) => [
        a.write("a", `r${n}`),
        b.write("b", `r${n}`),
        c.write("c", `r${n}`),
      ]);
      const last = Math.max(...(await Promise.all(writes.flat())));
      await Promise.all([a.check(), b.check(), c.check()]);
      expect([a, b, c].map(({ audit }) => audit.sequences.through)).toEqual([last, last, last]);
      expect(await a.consumers()).toBe(0);
    });
  });

  test("finds another program's write to a new subject among them, and stops reading once all is accounted for", async () => {
    const start = newBus();
    const [a, b] = [await start(sourceOf("a")), await start(sourceOf("b"))];
    await b.write("b", "before");
    await b.forge("a", "forged");
    await b.write("b", "after");
    await a.check();
    expect(a.found).toEqual(["forged"]);
    await eventually(async () => {
      await Promise.all(Array.from({ length: 2_000 }, (_, n) => b.write("b", `r${n}`)));
      await Promise.all([a.check(), b.check()]);
      return (await a.consumers()) === 0;
    });
    await b.forge("a", "later");
    await a.check();
    expect(a.found).toEqual(["forged", "later"]);
  });

  const bare: Claim = { kind: "kcp" };
  test.for([
    ["a deposed leader that has not noticed", sourceOf("a"), sourceOf("a"), "a"],
    ["a deposed leader whose source had another claim", sourceOf("a"), sourceOf("a", bare), "root"],
    ["a source with an overlapping claim", sourceOf("a", bare), sourceOf("b", bare), "root:x"],
    ["a cluster named as its kcp workspace's id", sourceOf("a", bare, "id"), sourceOf("id"), "id"],
    ["a kcp workspace whose id is its cluster's name", sourceOf("id"), sourceOf("b", bare, "id"), "id"],
  ] as const)("finds the write of %s", async ([, ours, theirs, workspace]) => {
    const start = newBus();
    const [leader, other] = [await start(ours), await start(sourceOf("z"), theirs)];
    await other.write(workspace, "new", theirs.name);
    await leader.check();
    expect(leader.found).toEqual(["new"]);
  });

  test.for(["acknowledged", "under-way"])(
    "finds a deposed leader's %s write, though it leads another source",
    async (name) => {
      const start = newBus();
      const [leader, deposed] = [await start(sourceOf("a")), await start(sourceOf("a"), sourceOf("b"))];
      const written = deposed.write("a", name);
      if (name === "acknowledged") await written;
      deposed.terms[0].leave();
      await written;
      await leader.check();
      expect(leader.found).toEqual([name]);
      const later = await deposed.write("b", "later");
      await eventually(async () => (await leader.audit.otherWriters.accountFor(later, later)) === later);
    },
  );

  test("loads what it has skipped when it takes the source over", async () => {
    const start = newBus();
    const [a, b] = [await start(sourceOf("a")), await start(sourceOf("b"))];
    const sequence = await b.write("b", "skipped");
    await a.check();
    const { ledger } = await a.lead(sourceOf("b"));
    expect(ledger.find(addressOf("b", "skipped"))).toMatchObject({ sequence });
  });

  test("notices when another source's leader replaces a message that named its own source", async () => {
    const start = newBus();
    const b = await start(sourceOf("b"));
    await b.write("b", "stray", "a");
    const a = await start(sourceOf("a"));
    expect(a.terms[0].ledger.size).toBe(1);
    await b.write("b", "stray");
    await a.check();
    expect(a.terms[0].ledger.size).toBe(0);
  });

  test("vouches for a write whose acknowledgement is on its way, but not under another epoch or once in doubt", async () => {
    const { audit, write } = await newBus()(sourceOf("b"));
    const first = audit.sequences.through + 1;
    const ask = (epoch = audit.stream.epoch) =>
      audit.otherWriters.answer(Buffer.from(JSON.stringify({ epoch, sources: [], first, count: 8 })));
    void write("b", "r");
    expect(await ask()).toMatchObject({ written: btoa("\x01") });
    expect(await ask("another")).toBeUndefined();
    await audit.recount(0);
    expect(await ask()).toBeUndefined();
  });
});

test("a bus answers for what it has stored", async () => {
  const { admin, ws, nats, workspace } = await setUp("stream");
  const stream = await streamOf(nats);
  await admin.create(anEvent("e"));
  await ws.events.waitFor(() => true);
  const question = { ...(await stream.status(workspace)), sources: [], first: await stream.lastSequence(), count: 1 };
  const reply = await stream.connection.request(subjects.written, JSON.stringify(question));
  expect(reply.json()).toMatchObject({ sources: [{ name: "shared" }], written: btoa("\x01") });
});

test("a sequence that has left the ring is not taken for the one in its place", () => {
  const recent = new RecentSequences();
  const [old, wrapped] = [2 ** 33 + 5, 2 ** 33 + 5 + REMEMBERED_SEQUENCES];
  recent.add(old);
  expect([old - 1, old, wrapped].map((sequence) => recent.has(sequence))).toEqual([false, true, false]);
  recent.add(wrapped + 1);
  recent.add(old);
  expect([old, old + 1, wrapped, wrapped + 1].map((sequence) => recent.has(sequence))).toEqual([
    false,
    false,
    false,
    true,
  ]);
});
