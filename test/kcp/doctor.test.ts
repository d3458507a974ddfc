import { expect, test } from "vitest";
import { examine } from "../../src/doctor/examine.ts";
import { boundWorkspace, EXPORT_NAME, PROVIDER } from "../kube/kcp/test-kcp.ts";
import { eventually, privateNats } from "../support/index.ts";
import { deployed, PATIENCE_MS, startRealKcp } from "./real-kcp.ts";

test("doctor follows an export from unbound to writable", { timeout: 4 * PATIENCE_MS }, async () => {
  const [kcp, nats] = await Promise.all([startRealKcp(), privateNats()]);
  const expectTroubles = (options, ...patterns) =>
    eventually(async () => {
      const { kubeconfig } = kcp;
      const findings = await examine({ kubeconfig, kcpExport: EXPORT_NAME, nats: { servers: nats.url }, ...options });
      const troubles = findings.flatMap(({ result, detail }) => (result === "ok" ? [] : `${result}: ${detail}`));
      expect(troubles).toEqual(patterns.map((pattern) => expect.stringMatching(pattern)));
    }, PATIENCE_MS);

  await expectTroubles({}, /^warning: \w+ lists no endpoint/);
  await expectTroubles({ kcpExport: "another" }, /^failed: may not list, watch apiexportendpointslices.*rbac-read/);
  await boundWorkspace(kcp, "root:tenant");
  await expectTroubles({});
  await expectTroubles(
    { allowWrites: true },
    /^failed: may not create, patch, delete apiexports\S+content.*rbac-write/,
  );
  for (const manifest of await deployed("rbac-write.yaml")) await kcp.admin(PROVIDER).apply(manifest);
  await expectTroubles({ allowWrites: true });
});
