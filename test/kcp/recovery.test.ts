import { beforeAll, describe, expect, test } from "vitest";
import { record } from "../bus/harness.ts";
import { boundWorkspace, busOn } from "../kube/kcp/test-kcp.ts";
import { anEvent, captureLogs, kubeconfigFile, proxyTo, uniqueName } from "../support/index.ts";
import { PATIENCE_MS, type RealKcp, startRealKcp } from "./real-kcp.ts";

let kcp: RealKcp;
beforeAll(async () => {
  kcp = await startRealKcp();
}, 3 * PATIENCE_MS);

describe("on a real kcp, with the RBAC of deploy/kcp", { timeout: 3 * PATIENCE_MS }, () => {
  test("a cut connection is resumed, and no request is refused", async () => {
    const path = await boundWorkspace(kcp, `root:${uniqueName()}`, anEvent("key"));
    const url = new URL(kcp.access.url);
    const proxy = await proxyTo(Number(url.port));
    url.port = String(proxy.port);
    const logs = captureLogs();
    const kubeconfig = await kubeconfigFile({ kcp: { ...kcp.access, url: url.href } });
    const bus = await busOn(kcp, { kubeconfig, logger: logs.logger });
    const seen = record(bus.workspaces("**").events);
    await seen.subscription.synced;

    // Only the slice's watch goes through the proxy. The bus has resumed it once it notices that the slice is invalid.
    proxy.cut();
    await kcp.setPartition("missing");
    await expect.poll(() => logs.text(), { timeout: PATIENCE_MS }).toContain("is not PartitionValid");
    await kcp.setPartition(null);
    await expect.poll(() => seen.subscription.status.type, { timeout: PATIENCE_MS }).toBe("synced");

    expect(logs.matching(/may not|forbidden/i)).toEqual([]);
    expect(seen.story()).not.toContain("stale:forbidden");
    expect(seen.changes()).toMatchObject([{ workspace: path, name: "key", gone: false }]);
    await kcp.unbind(path);
  });
});
