import { expect, test } from "vitest";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { FOREIGN_DIGEST, Ledger } from "../../internal/nats/integrity/ledger.ts";
import { superviseAudits } from "../../internal/nats/integrity/supervisor.ts";
import { Encoder } from "../../internal/nats/publish/encoder.ts";
import { Eviction } from "../../internal/nats/publish/eviction.ts";
import { ConflictError, SubjectWrites } from "../../internal/nats/publish/subject-writes.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { anEvent, cleanUp, closedAfter, eventually, privateNats, proxiedNats } from "../support/index.ts";
import { allStored, setUp, startedBus, streamOf, subjects } from "./harness.ts";

test("the ledger keeps the uid of a write that is refused while its subject still looks empty", async () => {
  const [telemetry, stopping] = [new Telemetry(), new AbortController()];
  const link = closedAfter(await openConnection({ servers: (await privateNats()).url }, telemetry.log));
  cleanUp(() => stopping.abort());
  const audit = await superviseAudits(link, { replicas: 1, storage: "memory" }, telemetry, stopping.signal)();
  const ledger = new Ledger({ name: "s", claim: { kind: "kubernetes", name: "s" }, owns: () => true });
  const encoder = new Encoder({ source: "s", cluster: "c", term: 1 }, audit.stream.maxMessageBytes);
  // A cluster refuses so while an earlier attempt is still under way.
  const writer = { write: async () => undefined };
  const eviction = new Eviction(link, telemetry);
  const writes = new SubjectWrites({ link, ledger, encoder, writer, audit, eviction, isLeading: () => true });
  const address = { workspace: "s/w", topic: "contracts", name: "n" };

  await expect(writes.write(address, undefined, encoder.gone(address, "sent"))).rejects.toThrow(ConflictError);
  expect(ledger.find(address)).toMatchObject({ sequence: 0, uid: "sent", digest: FOREIGN_DIGEST });
});

test("a gone has the uid of a recreated object whose write was stored, but never acknowledged", async () => {
  const { admin, bus, nats, options, workspace } = await setUp("stream");
  await bus.close();
  const { proxy, url } = await proxiedNats(nats);
  const leader = await startedBus({ ...options, leaseTtlMs: 30_000, nats: { servers: url } });
  const stream = await streamOf(nats);
  const subject = subjects.state({ workspace, topic: "events", category: "c", name: "e" });
  const isStored = ({ metadata: { uid } }, gone: boolean) =>
    eventually(async () => expect((await stream.message(subject)).json().data).toMatchObject({ uid, gone }));
  const first = await admin.create(anEvent("e", "c"));
  await isStored(first, false);
  await admin.delete(first);
  await isStored(first, true);
  await allStored(leader);

  // From the next acknowledgement on, the leader hears nothing on that connection.
  proxy.tap = (bytes, client) => bytes.includes(`{"stream":"${subjects.stream}"`) && client.cork();
  const second = await admin.create(anEvent("e", "c"));
  await isStored(second, false);
  await admin.delete(second);
  await eventually(async () => (await leader.workspace(workspace).events.get("e")) === undefined);
  proxy.tap = undefined;
  proxy.cut();
  await isStored(second, true);
});
