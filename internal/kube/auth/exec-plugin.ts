import { execFile } from "node:child_process";
import { statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { parse } from "yaml";
import { z } from "zod";
import { orUndefined, UsageError } from "../../../api/errors.ts";
import { printable } from "../failures.ts";
import { EXPIRY_MARGIN_MS, type Issued } from "./authenticator.ts";
import type { ClusterEntry, ExecConfig } from "./kubeconfig-file.ts";

const TIMEOUT_MS = 60_000;
const MAX_OUTPUT_BYTES = 16 * 1024 * 1024;
const STDERR_LINES = 4;

const statusSchema = z
  .object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  })
  .refine((status) => status.token || (status.clientCertificateData && status.clientKeyData));
const credentialSchema = z.object({ status: statusSchema });

/** Runs a client-go credential plugin, without a terminal and without blocking. */
export async function runExecPlugin(
  exec: ExecConfig,
  cluster: ClusterEntry,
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
  const { clientCertificateData: cert, clientKeyData: key } = status;
  const expiresAt = Date.parse(status.expirationTimestamp ?? "");
  return {
    token: status.token?.trim() || undefined,
    certificates: cert ? { cert, key: key || undefined } : undefined,
    renewAt: Number.isNaN(expiresAt) ? Number.POSITIVE_INFINITY : expiresAt - EXPIRY_MARGIN_MS,
  };
}

/** Reads YAML as well as JSON, as kubectl does. The parser's message is dropped, since it may quote the token. */
function statusIn(output: string): z.infer<typeof statusSchema> | undefined {
  return orUndefined(() => credentialSchema.parse(parse(output, { uniqueKeys: false, logLevel: "error" })).status);
}

/** Finds the command on this process's PATH, as kubectl does. Node would search the PATH that the plugin is given. */
function onOwnPath(command: string): string {
  const folders = command.includes("/") ? [] : (process.env.PATH?.split(delimiter) ?? []);
  return (
    folders.map((folder) => join(folder, command)).find((path) => orUndefined(() => statSync(path).isFile())) ?? command
  );
}

function clusterInfo(cluster: ClusterEntry, ca: string | undefined): object {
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

/** Keeps several lines, since the last line often only says where to find help. */
function lastLines(text: string): string {
  return printable(text.trim().split("\n").slice(-STDERR_LINES).join(" ")) || "it said nothing";
}
