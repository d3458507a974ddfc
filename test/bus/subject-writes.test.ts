import { expect, test } from "vitest";
import { MESSAGE_HEADERS } from "../../api/messages.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { FOREIGN_DIGEST, Ledger } from "../../internal/nats/integrity/ledger.ts";
import { superviseAudits } from "../../internal/nats/integrity/supervisor.ts";
import { Encoder } from "../../internal/nats/publish/encoder.ts";
import { Eviction } from "../../internal/nats/publish/eviction.ts";
import { ConflictError, SubjectWrites } from "../../internal/nats/publish/subject-writes.ts";
import { Writer } from "../../internal/nats/publish/writer.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { cleanUp, closedAfter, privateNats } from "../support/index.ts";

test("a refused write gives the ledger the uid of the message that came first, which its gone will need", async () => {
  const [telemetry, stopping] = [new Telemetry(), new AbortController()];
  const link = closedAfter(await openConnection({ servers: (await privateNats()).url }, telemetry.log));
  cleanUp(() => stopping.abort());
  const audit = await superviseAudits(link, { replicas: 1, storage: "memory" }, telemetry, stopping.signal)();
  // The ledger has not joined the audit, so only the refusal can tell it of the other message.
  const ledger = new Ledger({ name: "s", claim: { kind: "kubernetes", name: "s" }, owns: () => true });
  const encoder = new Encoder({ source: "s", cluster: "c", term: 1 }, audit.stream.maxMessageBytes);
  const writer = new Writer(link, audit.sequences, audit.signal);
  const eviction = new Eviction(link, telemetry);
  const writes = new SubjectWrites({ link, ledger, encoder, writer, audit, eviction, isLeading: () => true });
  const address = { workspace: "s/w", topic: "contracts", name: "n" };
  const sequence = await writer.write(link.subjects.state(address), "any", {
    headers: `${MESSAGE_HEADERS.uid}: first\r\n`,
    body: ["", "", ""],
    bodyBytes: 0,
  });

  await expect(writes.write(address, undefined, encoder.gone(address, "second"))).rejects.toThrow(ConflictError);
  expect(ledger.find(address)).toMatchObject({ sequence, uid: "first", digest: FOREIGN_DIGEST });
});
