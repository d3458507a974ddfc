// Needs nats-server 2.10.4 or later in NATS_SERVER_BIN, and what test/conformance needs.
import { expect, test } from "vitest";
import { startedBus } from "../bus/harness.ts";
import { mutualTls } from "../client/servers.ts";
import { connected, forAll, namesOf } from "../conformance/driver.ts";
import { LANGUAGES } from "../conformance/languages.ts";
import { anEvent, freshWorkspace, privateNats } from "../support/index.ts";

test("each language's client connects with TLS first", async () => {
  const { block, tls } = await mutualTls("handshake_first: true");
  const nats = { servers: [(await privateNats({ config: block })).url], tls, tlsFirst: true };
  const { admin, kubeconfig, workspace } = await freshWorkspace();
  await admin.create(anEvent("e"));
  await startedBus({ kubeconfig, workspaces: [workspace], nats });
  await forAll(LANGUAGES, async (language) => {
    const driver = await connected(language, nats);
    expect(namesOf(await driver.call("list", { workspace, topic: "events" })), language).toEqual(["e"]);
  });
});
