import { expect, test } from "vitest";
import { createBus } from "../../src/index.ts";
import { record } from "../bus/harness.ts";
import { aConfigMap } from "../declared/example.ts";
import { boundWorkspace, EXPORT_NAME, PROVIDER } from "../kube/kcp/test-kcp.ts";
import { closedAfter, eventually, privateNats, runCli } from "../support/index.ts";
import { deployed, PATIENCE_MS, startRealKcp } from "./real-kcp.ts";

const [group, version] = ["socialweb.computer", "v1alpha1"];

test("a further kind of the export is served, joined with a kind that the export claims", {
  timeout: 5 * PATIENCE_MS,
}, async () => {
  const kcp = await startRealKcp();
  const provider = kcp.admin(PROVIDER);
  const schema = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  const names = { kind: "Proxy", plural: "proxies", singular: "proxy", listKind: "ProxyList" };
  const { metadata } = await provider.create({
    apiVersion: "apis.kcp.io/v1alpha1",
    kind: "APIResourceSchema",
    metadata: { name: `v1.proxies.${group}` },
    spec: { group, names, scope: "Namespaced", versions: [{ name: version, served: true, storage: true, schema }] },
  });
  const apiExport = (await deployed("apiexport.yaml")).find(({ kind }) => kind === "APIExport");
  const claim = { group: "", resource: "configmaps", verbs: ["get", "list", "watch"] };
  const resources = [
    ...apiExport.spec.resources,
    { name: names.plural, group, schema: metadata.name, storage: { crd: {} } },
  ];
  await provider.patch(apiExport, { spec: { resources, permissionClaims: [claim] } });

  const path = await boundWorkspace(kcp, "root:acme");
  const [binding] = await deployed("example-binding.yaml");
  const accepted = { ...claim, state: "Accepted", selector: { matchAll: true } };
  await kcp.admin(path).patch(binding, { spec: { permissionClaims: [accepted] } });
  const proxy = {
    apiVersion: `${group}/${version}`,
    kind: "Proxy",
    metadata: { name: "edge" },
    spec: { config: "routes" },
  };
  await eventually(() => kcp.create(path, proxy), PATIENCE_MS);
  await kcp.create(path, aConfigMap("routes", { port: "80" }));

  const declare = {
    proxies: { from: "proxies", join: { config: { from: "v1/ConfigMap", name: "spec.config", fields: ["data"] } } },
  };
  const bus = closedAfter(createBus({ kubeconfig: kcp.kubeconfig, kcpExport: EXPORT_NAME, declare }));
  await bus.start();
  const proxies = bus.workspace(`${path}/default`).topic("proxies");
  const seen = record(proxies);
  await proxies.waitFor((change) => change.joined?.config?.data.port === "80");
  await kcp.admin(path).patch(aConfigMap("routes"), { data: { port: "443" } });
  await proxies.waitFor((change) => change.joined?.config?.data.port === "443");
  await kcp.delete(path, proxy);
  await eventually(() => expect(seen.story().at(-1)).toBe("-edge"));

  const flags = ["--kubeconfig", kcp.kubeconfig, "--kcp-export", EXPORT_NAME, "--nats", (await privateNats()).url];
  const doctor = await runCli(["doctor", ...flags, "--kind", "proxies", "--kind", "cm", "--kind", "Prxy"]);
  expect(doctor.stdout).toMatch(
    /proxies.socialweb.computer v1alpha1, listed.*configmaps v1, listed.*did you mean socialweb.computer\/v1alpha1\/Proxy/s,
  );
});
