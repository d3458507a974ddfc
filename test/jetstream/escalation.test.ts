import { expect, test, vi } from "vitest";
import { DamageError } from "../../internal/nats/connection/jetstream-errors.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { Escalation } from "../../internal/nats/integrity/escalation.ts";
import { ensureStream, findStream } from "../../internal/nats/stream/stream.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { cleanUp, closedAfter, privateNats } from "../support/index.ts";

test.each([
  { when: "as the wait ends", afterMs: 10_000, messages: 0 },
  { when: "long after, when another may have mended it", afterMs: 60_000, messages: 1 },
])("a process that comes back to a damaged stream $when leaves $messages messages", async ({ afterMs, messages }) => {
  const link = closedAfter(await openConnection({ servers: (await privateNats()).url }, new Telemetry().log));
  await ensureStream(link, { replicas: 1, storage: "memory" });
  const escalation = new Escalation(link);
  for (let count = 0; count < 4; count++) {
    escalation.noteDamage("it contradicts itself");
    await escalation.repair();
  }
  await link.jetstream.publish(link.subjects.state({ workspace: "s/w", topic: "contracts", name: "n" }));

  const foundAt = performance.now();
  const clock = vi.spyOn(performance, "now").mockReturnValue(foundAt);
  cleanUp(() => clock.mockRestore());
  escalation.noteDamage("it contradicts itself");
  await expect(escalation.repair()).rejects.toThrow(DamageError);
  clock.mockReturnValue(foundAt + afterMs);
  await escalation.repair();
  expect((await findStream(link)).state.messages).toBe(messages);
});
