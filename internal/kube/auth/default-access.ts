import { existsSync } from "node:fs";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { UsageError } from "../../../api/errors.ts";
import type { KubeconfigOption } from "../../input/kubeconfig-option.ts";
import { Kubeconfig, type Target } from "./kubeconfig.ts";

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/** Reads the given kubeconfig, or else the one that kubectl would use. Returns undefined in a pod that has none. */
export function findKubeconfig(given: KubeconfigOption | undefined): Kubeconfig | undefined {
  if (typeof given === "object") return new Kubeconfig(given);
  // No shell expands a tilde in a settings file, or after `--kubeconfig=`.
  if (given) return new Kubeconfig([given.replace(/^~(?=[\\/])/, () => homedir())]);
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const usual = join(homedir(), ".kube", "config");
  const found = (listed.length > 0 ? listed : [usual]).filter((candidate) => existsSync(candidate));
  const kubeconfig = new Kubeconfig(found);
  if (kubeconfig.isEmpty && process.env.KUBERNETES_SERVICE_HOST) return undefined;
  if (found.length > 0) return kubeconfig;
  // This throws, and names the first missing file.
  if (listed.length > 0) return new Kubeconfig(listed);
  throw new UsageError(
    `There is no kubeconfig at ${JSON.stringify(usual)}, and this is not a pod. Give --kubeconfig, or set KUBECONFIG.`,
  );
}

/** Returns the cluster that this pod runs in, with the pod's service account as the user. */
export function podTarget(directory = SERVICE_ACCOUNT): Target {
  const { KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const tokenFile = join(directory, "token");
  if (!existsSync(tokenFile)) {
    throw new UsageError("This pod has no service account token. Set automountServiceAccountToken, or --kubeconfig.");
  }
  return {
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      "certificate-authority": join(directory, "ca.crt"),
    },
    user: { tokenFile },
    warnings: process.env.KUBECONFIG
      ? ["KUBECONFIG names no file with a cluster in it, so the pod's service account is used; mend it, or unset it"]
      : [],
  };
}
