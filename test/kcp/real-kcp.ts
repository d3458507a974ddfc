import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { parseAllDocuments } from "yaml";
import { COMPUTE_CONTRACTS, CONTRACT_API_VERSION, CONTRACT_EVENTS } from "../../api/resources.ts";
import { type KubeAccess, KubeAdmin, KubeRefusal, type Manifest } from "../../internal/local-servers/kube-admin.ts";
import { LOOPBACK } from "../../internal/local-servers/ports.ts";
import { ServerProcess } from "../../internal/local-servers/server-process.ts";
import { EXPORT_NAME, PROVIDER, type TestKcp } from "../kube/kcp/test-kcp.ts";
import { cleanUp, eventually, freePort, kubeconfigFile, tempDirectory } from "../support/index.ts";

/** kcp does its work in controllers, which are slow on a busy machine. */
export const PATIENCE_MS = 120_000;

const USERS = ["contractbus", "contractbus-gateway", "ann"] as const;

export const SLICE = {
  apiVersion: "apis.kcp.io/v1alpha1",
  kind: "APIExportEndpointSlice",
  metadata: { name: EXPORT_NAME },
};

export interface RealKcp extends TestKcp {
  /** An administrator in one workspace. */
  admin(path: string): KubeAdmin;
  /** A further user of the whole kcp, who starts with no rights, in the export's workspace. */
  accessOf(user: (typeof USERS)[number]): KubeAccess;
  /** Points the export's slice at a Partition, or at none. A Partition that does not exist makes the slice invalid. */
  setPartition(name: string | null): Promise<unknown>;
}

export async function deployed(file: string): Promise<Manifest[]> {
  const text = await readFile(new URL(`../../deploy/kcp/${file}`, import.meta.url), "utf8");
  return parseAllDocuments(text).map((document) => document.toJS());
}

function findKcp(): string {
  const { KCP_BIN, PATH = "" } = process.env;
  const candidates = KCP_BIN ? [KCP_BIN] : PATH.split(delimiter).map((directory) => join(directory, "kcp"));
  const found = candidates.find(existsSync);
  if (found) return found;
  throw new Error(
    `${KCP_BIN ? `KCP_BIN names ${KCP_BIN}, which does not exist` : "there is no kcp on the PATH"}. ` +
      "Download the kcp server from https://github.com/kcp-dev/kcp/releases, and set KCP_BIN to its path.",
  );
}

/** One shard on loopback, with the export and the read-only RBAC of deploy/kcp applied, and nothing bound. */
export async function startRealKcp(): Promise<RealKcp> {
  const program = findKcp();
  const directory = await tempDirectory();
  const port = await freePort();
  const adminToken = randomBytes(24).toString("hex");
  const tokenOf = Object.fromEntries(USERS.map((user) => [user, randomBytes(24).toString("hex")]));
  const tokens = join(directory, "tokens.csv");
  const lines = USERS.map((user) => `${tokenOf[user]},${user},${user}\n`);
  await writeFile(tokens, `${adminToken},admin,admin,system:kcp:admin\n${lines.join("")}`);

  let ca = "";
  const url = `https://${LOOPBACK}:${port}`;
  const accessTo = (path: string, token: string): KubeAccess => ({ url: `${url}/clusters/${path}`, ca, token });
  const admin = (path: string) => new KubeAdmin(accessTo(path, adminToken));
  const args = [
    "start",
    `--root-directory=${join(directory, "kcp")}`,
    `--bind-address=${LOOPBACK}`,
    `--secure-port=${port}`,
    // The embedded etcd listens on localhost, whatever the flags say.
    `--embedded-etcd-client-port=${await freePort()}`,
    `--embedded-etcd-peer-port=${await freePort()}`,
    `--token-auth-file=${tokens}`,
  ];
  const server = new ServerProcess(program, args, async () => {
    ca = await readFile(join(directory, "kcp", "apiserver.crt"), "utf8");
    return new KubeAdmin({ url, ca, token: adminToken }).request("GET", "/readyz").then(Boolean);
  });
  cleanUp(() => server.stop("SIGKILL"));
  await server.start();

  const [binding] = (await deployed("example-binding.yaml")) as [Manifest];
  const accessOf = (user: string) => accessTo(PROVIDER, tokenOf[user]);
  const access = accessOf("contractbus");
  const kcp: RealKcp = {
    access,
    kubeconfig: await kubeconfigFile({ kcp: access }),
    admin,
    accessOf,
    setPartition: (partition) => admin(PROVIDER).patch(SLICE, { spec: { partition } }),
    async createWorkspace(path) {
      const { parent, workspace } = placeOf(path);
      await eventually(() => admin(parent).apply(workspace), PATIENCE_MS);
      await untilPhase(admin(parent), workspace, "Ready");
    },
    deleteWorkspace(path) {
      const { parent, workspace } = placeOf(path);
      return deleteFully(admin(parent), workspace);
    },
    async bind(path) {
      await eventually(() => admin(path).apply(binding), PATIENCE_MS);
      await untilPhase(admin(path), binding, "Bound");
      for (const { kind } of [CONTRACT_EVENTS, COMPUTE_CONTRACTS]) {
        await eventually(() => admin(path).list({ apiVersion: CONTRACT_API_VERSION, kind }), PATIENCE_MS);
      }
    },
    unbind: (path) => deleteFully(admin(path), binding),
    create: (path, object) => admin(path).create(object),
    patchStatus: (path, object, status) => admin(path).patchStatus(object, status),
    delete: (path, object) => admin(path).delete(object),
    stop: () => server.stop("SIGKILL"),
    start: () => server.start(),
  };

  await kcp.createWorkspace(PROVIDER);
  for (const file of ["apiexport.yaml", "rbac-read.yaml"]) {
    for (const manifest of await deployed(file)) await kcp.create(PROVIDER, manifest);
  }
  return kcp;
}

function placeOf(path: string) {
  const colon = path.lastIndexOf(":");
  const metadata = { name: path.slice(colon + 1) };
  const workspace = { apiVersion: "tenancy.kcp.io/v1alpha1", kind: "Workspace", metadata };
  return { parent: path.slice(0, colon), workspace };
}

async function untilPhase(admin: KubeAdmin, object: Manifest, phase: string): Promise<void> {
  await eventually(async () => ((await admin.get(object)).status as { phase?: string }).phase === phase, PATIENCE_MS);
}

async function deleteFully(admin: KubeAdmin, object: Manifest): Promise<void> {
  await admin.delete(object);
  const isMissing = (error: unknown) => error instanceof KubeRefusal && error.status === 404;
  await eventually(() => admin.get(object).then(() => false, isMissing), PATIENCE_MS);
}
