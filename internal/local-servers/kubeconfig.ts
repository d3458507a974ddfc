import { stringify } from "yaml";
import type { KubeAccess } from "./kube-admin.ts";

/** A kubeconfig with one context for each entry. The first is the current one. */
export function kubeconfigText(contexts: Readonly<Record<string, KubeAccess>>): string {
  const entries = Object.entries(contexts);
  return stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": entries[0]?.[0],
    contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name } })),
    clusters: entries.map(([name, { url, ca }]) => ({
      name,
      cluster: { server: url, "certificate-authority-data": Buffer.from(ca).toString("base64") },
    })),
    users: entries.map(([name, { token }]) => ({ name, user: { token } })),
  });
}
