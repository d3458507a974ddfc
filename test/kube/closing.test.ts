import { expect, test } from "vitest";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { openSourcesWithClients } from "../../src/server/sources.ts";
import { cleanUp, sharedCluster } from "../support/index.ts";

test("a request that is cancelled as its source closes leaves no rejection unhandled, however far it had got", async () => {
  const { kubeconfig } = await sharedCluster();
  const unhandled = [];
  const note = (reason: unknown) => void unhandled.push(reason);
  process.on("unhandledRejection", note);
  cleanUp(() => void process.off("unhandledRejection", note));
  for (let steps = 0; steps < 20; steps++) {
    const [{ source, client }] = openSourcesWithClients({ kubeconfig }, new Telemetry());
    await client.request("/api");
    await new Promise(setImmediate);
    const cancelling = new AbortController();
    const request = client.request("/api", { signal: cancelling.signal });
    for (let step = 0; step < steps; step++) await undefined;
    source.close();
    cancelling.abort();
    await expect(request).rejects.toThrow();
  }
  expect(unhandled).toEqual([]);
});
