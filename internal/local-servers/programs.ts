import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";

export type ProgramName = "etcd" | "kube-apiserver" | "kubectl" | "helm" | "nats-server";

/** The path of a program. */
export async function findProgram(name: ProgramName): Promise<string> {
  const { KUBEBUILDER_ASSETS, NATS_SERVER_BIN, PATH = "" } = process.env;
  if (name === "nats-server" && NATS_SERVER_BIN) return NATS_SERVER_BIN;
  for (const directory of [KUBEBUILDER_ASSETS, ...PATH.split(delimiter)]) {
    if (!directory) continue;
    try {
      accessSync(join(directory, name), constants.X_OK);
      return join(directory, name);
    } catch {}
  }
  throw new Error(`cannot find ${name}; set KUBEBUILDER_ASSETS and NATS_SERVER_BIN`);
}
