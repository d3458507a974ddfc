import { JetStreamApiError } from "@nats-io/jetstream";
import { expect, test, vi } from "vitest";
import { Subjects } from "../../api/subjects.ts";
import { Eviction } from "../../internal/nats/publish/eviction.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";

test.each([
  ["evicts while the lease is still its own", true, 1],
  ["removes nothing once a successor has the lease", false, 0],
])("a leader that meets a full store %s", async (_, isStillOurs, removals) => {
  const info = async () => ({ state: { bytes: 2 ** 22, messages: 1 } });
  const link = {
    subjects: new Subjects(),
    manager: { streams: { info } },
    maxPayload: 2 ** 20,
    call: vi.fn(async () => {}),
  };
  const eviction = new Eviction(link, new Telemetry());
  eviction.include(
    {
      ledger: { size: 1, largestWorkspace: () => ["eu-1/hog", 2 ** 22], evict: () => [7], bytesOf: () => 0 },
      audit: { stream: { epoch: "first" }, expectLoss() {} },
      lease: { renewSoon() {}, isStillOurs: async () => isStillOurs },
    },
    new AbortController().signal,
  );
  const refusal = new JetStreamApiError({ code: 503, err_code: 10023, description: "insufficient resources" });
  const write = vi.fn().mockRejectedValueOnce(refusal).mockResolvedValue("stored");

  expect(await eviction.withRoom(write).catch((error) => error)).toBe(isStillOurs ? "stored" : refusal);
  expect(link.call).toHaveBeenCalledTimes(removals);
});
