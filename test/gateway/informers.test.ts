import { CustomObjectsApi, KubeConfig, makeInformer } from "@kubernetes/client-node";
import { test } from "vitest";
import { cleanUp } from "../support/index.ts";
import { followsRecords } from "./informers-behaviour.ts";
import { served } from "./informers-rig.ts";

test("client-node's informer sees joins, its selector, and what changed while the gateway was down", async () => {
  await followsRecords(await served(), ([server, plural, namespace, labelSelector]) => {
    const config = new KubeConfig();
    // client-node takes a plain HTTP server only with skipTLSVerify.
    config.loadFromClusterAndUser({ name: "gateway", server, skipTLSVerify: true }, { name: "anybody" });
    const api = config.makeApiClient(CustomObjectsApi);
    const informer = makeInformer(
      config,
      `/apis/contractbus/v1/namespaces/${namespace}/${plural}`,
      () => api.listNamespacedCustomObject({ group: "contractbus", version: "v1", namespace, plural, labelSelector }),
      labelSelector,
    );
    const reports = [];
    for (const [verb, type] of Object.entries({ add: "ADDED", update: "MODIFIED", delete: "DELETED" })) {
      informer.on(verb, (object) => reports.push({ type, object }));
    }
    // It ends at an error, so its users start it again.
    let isStopped = false;
    informer.on("error", () => setTimeout(() => isStopped || informer.start(), 100));
    cleanUp(() => {
      isStopped = true;
      return informer.stop();
    });
    void informer.start().then(() => reports.push({ type: "SYNCED" }));
    return () => reports;
  });
});
