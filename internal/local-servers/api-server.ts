import { generateKeyPairSync, randomBytes } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type KubeAccess, KubeAdmin } from "./kube-admin.ts";
import { kubeconfigText } from "./kubeconfig.ts";
import { temporaryDirectory } from "./leftovers.ts";
import { freePort, LOOPBACK } from "./ports.ts";
import { findProgram } from "./programs.ts";
import { readStatusPage, ServerProcess } from "./server-process.ts";

export interface ApiServerOptions {
  /** The name of the kubeconfig's context; `local` by default. */
  readonly name?: string;
  /** Further flags of kube-apiserver. */
  readonly flags?: readonly string[];
}

/** etcd and kube-apiserver, with RBAC on. No controller runs: nothing is collected, and no namespace ever goes. */
export interface LocalApiServer {
  readonly name: string;
  readonly port: number;
  /** The address and the credentials of an administrator. */
  readonly access: KubeAccess;
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  readonly admin: KubeAdmin;
  readonly process: ServerProcess;
  readonly etcd: ServerProcess;
  readonly etcdUrl: string;
  /** Kills kube-apiserver and starts it again, on the same port and data. */
  restart(): Promise<void>;
  /** Ends both servers and removes their data. */
  close(): Promise<void>;
}

export async function startApiServer(options: ApiServerOptions = {}): Promise<LocalApiServer> {
  const { name = "local", flags = [] } = options;
  const etcdProgram = await findProgram("etcd");
  const apiServerProgram = await findProgram("kube-apiserver");
  const directory = await temporaryDirectory("kube");
  const file = (fileName: string): string => join(directory.path, fileName);

  const etcdUrl = `http://${LOOPBACK}:${await freePort()}`;
  const etcdArgs = etcdArguments(file("etcd"), etcdUrl, `http://${LOOPBACK}:${await freePort()}`);
  const etcd = new ServerProcess(etcdProgram, etcdArgs, () => readStatusPage(`${etcdUrl}/health`).then(Boolean));

  const port = await freePort();
  const token = randomBytes(24).toString("hex");
  const readAccess = async (): Promise<KubeAccess> => ({
    url: `https://${LOOPBACK}:${port}`,
    ca: await readFile(file("apiserver.crt"), "utf8"),
    token,
  });
  const args = [...apiServerArguments(directory.path, port, etcdUrl), ...flags];
  const server = new ServerProcess(apiServerProgram, args, async () => {
    const admin = new KubeAdmin(await readAccess());
    await admin.request("GET", "/readyz");
    return admin.request("GET", "/api/v1/namespaces/default").then(Boolean);
  });

  const close = async (): Promise<void> => {
    await Promise.all([server.stop("SIGKILL"), etcd.stop("SIGKILL")]);
    await directory.remove();
  };
  const restart = async (): Promise<void> => {
    await server.stop("SIGKILL");
    await server.start();
  };

  try {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    await writeFile(file("service-accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));
    await writeFile(file("tokens.csv"), `${token},admin,admin,system:masters\n`);
    await etcd.start();
    await server.start();
    const access = await readAccess();
    const kubeconfig = file("kubeconfig");
    await writeFile(kubeconfig, kubeconfigText({ [name]: access }), { mode: 0o600 });
    const admin = new KubeAdmin(access);
    return { name, port, access, kubeconfig, admin, process: server, etcd, etcdUrl, restart, close };
  } catch (error) {
    await close();
    throw error;
  }
}

function etcdArguments(dataDirectory: string, clientUrl: string, peerUrl: string): string[] {
  return [
    `--data-dir=${dataDirectory}`,
    `--listen-client-urls=${clientUrl}`,
    `--advertise-client-urls=${clientUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    "--unsafe-no-fsync",
  ];
}

function apiServerArguments(directory: string, port: number, etcdUrl: string): string[] {
  const signingKey = join(directory, "service-accounts.key");
  return [
    `--etcd-servers=${etcdUrl}`,
    `--bind-address=${LOOPBACK}`,
    `--secure-port=${port}`,
    `--cert-dir=${directory}`,
    // A loopback address may be advertised only if no Endpoints object is kept for it.
    `--advertise-address=${LOOPBACK}`,
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.0.0.0/24",
    `--token-auth-file=${join(directory, "tokens.csv")}`,
    "--authorization-mode=RBAC",
    "--service-account-issuer=https://kubernetes.default.svc",
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
    // This plugin refuses pods until a controller has made their namespace's default account.
    "--disable-admission-plugins=ServiceAccount",
  ];
}
