import { execFile } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { parse } from "yaml";
import { z } from "zod";
import { UsageError } from "../../../api/errors.ts";
import { printable } from "../failures.ts";
import type { Cluster } from "./kubeconfig.ts";
import type { ExecConfig } from "./kubeconfig-file.ts";

const TIMEOUT_MS = 60_000;
const MAX_OUTPUT_BYTES = 16 * 1024 * 1024;
const STDERR_LINES = 4;
/** So that a credential does not expire on its way to the server. */
const EXPIRY_MARGIN_MS = 10_000;

const statusSchema = z
  .object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  })
  .refine((status) => status.token || (status.clientCertificateData && status.clientKeyData));
const credentialSchema = z.object({ status: statusSchema });

/** A credential that a program or a provider gave out. */
export interface Issued {
  readonly token?: string;
  readonly cert?: string;
  readonly key?: string;
  /** By `Date.now()`. */
  readonly renewAt: number;
}

/** Runs a client-go credential plugin, without a terminal and without blocking. */
export async function runExecPlugin(
  exec: ExecConfig,
  cluster: Cluster,
  ca: string | undefined,
  signal: AbortSignal,
): Promise<Issued> {
  const { command = "", args } = exec;
  const env = { ...process.env };
  for (const { name, value = "" } of exec.env) if (name) env[name] = value;
  env.KUBERNETES_EXEC_INFO = JSON.stringify({
    apiVersion: exec.apiVersion ?? "client.authentication.k8s.io/v1",
    kind: "ExecCredential",
    spec: { interactive: false, cluster: exec.provideClusterInfo ? clusterInfo(cluster, ca) : undefined },
  });
  const failure = (what: string) => new UsageError(`The credential plugin ${JSON.stringify(command)} ${what}`);

  const output = await new Promise<string>((resolve, reject) => {
    const options = { env, signal, timeout: TIMEOUT_MS, maxBuffer: MAX_OUTPUT_BYTES, killSignal: "SIGKILL" } as const;
    const child = execFile(
      exec.env.some(({ name }) => name === "PATH") ? onOwnPath(command) : command,
      args,
      options,
      (error, stdout, stderr) => {
        if (!error) return resolve(stdout);
        // Node answers an abort with SIGTERM alone, which a plugin may ignore.
        child.kill("SIGKILL");
        if (error.code === "ENOENT")
          reject(failure(`is not installed. ${printable(exec.installHint ?? "Install it.")}`));
        else if (error.killed) reject(failure("did not finish. It must not wait for input: log in first."));
        else reject(failure(`failed (${error.code ?? error.signal}): ${lastLines(stderr)}. Try it by hand.`));
      },
    );
    child.stdin?.end();
  });

  const status = statusIn(output);
  if (!status) throw failure("printed no ExecCredential with a token or a certificate. Try it by hand.");
  const expiresAt = Date.parse(status.expirationTimestamp ?? "");
  return {
    token: status.token?.trim() || undefined,
    cert: status.clientCertificateData || undefined,
    key: status.clientKeyData || undefined,
    renewAt: Number.isNaN(expiresAt) ? Number.POSITIVE_INFINITY : expiresAt - EXPIRY_MARGIN_MS,
  };
}

/** Like kubectl, it reads YAML as well as JSON. The parser's message is dropped, since it may quote the token. */
function statusIn(output: string): z.infer<typeof statusSchema> | undefined {
  try {
    return credentialSchema.parse(parse(output, { uniqueKeys: false, logLevel: "error" })).status;
  } catch {
    return undefined;
  }
}

/** kubectl looks for the command on its own PATH, where Node would look on the one that the plugin is given. */
function onOwnPath(command: string): string {
  const folders = command.includes("/") ? [] : (process.env.PATH?.split(delimiter) ?? []);
  return folders.map((folder) => join(folder, command)).find(isFile) ?? command;
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}

function clusterInfo(cluster: Cluster, ca: string | undefined): object {
  return {
    server: cluster.server,
    "tls-server-name": cluster["tls-server-name"],
    "insecure-skip-tls-verify": cluster["insecure-skip-tls-verify"],
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    "proxy-url": cluster["proxy-url"],
    "disable-compression": cluster["disable-compression"],
    config: cluster.extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension,
  };
}

/** The cause often stands above a last line that only says where to find help. */
function lastLines(text: string): string {
  return printable(text.trim().split("\n").slice(-STDERR_LINES).join(" ")) || "it said nothing";
}
