import { beforeAll, describe } from "vitest";
import { setUp } from "../bus/harness.ts";
import { boundWorkspace, EXPORT_NAME, PROVIDER } from "../kube/kcp/test-kcp.ts";
import { eventually } from "../support/index.ts";
import { behavesAsWrites } from "../writes/behaviour.ts";
import { deployed, PATIENCE_MS, startRealKcp } from "./real-kcp.ts";

describe("writes on kcp", () => {
  let place;
  beforeAll(async () => {
    const kcp = await startRealKcp();
    const workspace = "root:writer";
    for (const manifest of await deployed("rbac-write.yaml")) await kcp.admin(PROVIDER).apply(manifest);
    await boundWorkspace(kcp, workspace);
    const given = { workspace, kubeconfig: kcp.kubeconfig, admin: kcp.admin(workspace) };
    place = await setUp("remote", { kcpExport: EXPORT_NAME, allowWrites: true }, given);
    await eventually(() => place.ws.events.delete({ name: "absent" }), PATIENCE_MS);
  }, 4 * PATIENCE_MS);

  behavesAsWrites(() => place);
});
