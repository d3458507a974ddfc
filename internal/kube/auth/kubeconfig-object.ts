// Serves a caller's own KubeConfig object. The bus reads its entries as it reads those of a file.
import type { Cluster, User } from "@kubernetes/client-node";
import { z } from "zod";
import { firstProblem } from "../../../api/check.ts";
import { messageOf, UsageError } from "../../../api/errors.ts";
import type { KubeConfigObject } from "../../input/kubeconfig-option.ts";
import { printable } from "../failures.ts";
import { type Authenticator, REREAD_MS } from "./authenticator.ts";
import type { OidcTokens } from "./oidc.ts";

/** The fields that a kubeconfig file names differently. */
const FILE_KEYS: Readonly<Record<string, string>> = {
  caData: "certificate-authority-data",
  caFile: "certificate-authority",
  skipTLSVerify: "insecure-skip-tls-verify",
  tlsServerName: "tls-server-name",
  proxyUrl: "proxy-url",
  certData: "client-certificate-data",
  certFile: "client-certificate",
  keyData: "client-key-data",
  keyFile: "client-key",
  impersonateUser: "as",
} satisfies Partial<Record<keyof Cluster | keyof User, string>>;

const pem = z.union([z.string(), z.instanceof(Buffer).transform(String)]);
const header = z.union([z.string().trim(), z.number(), z.array(z.string())]);

/** The options of `https.request` that the bus takes from an authenticator. It uses its own agent. */
const appliedSchema = z.strictObject({
  headers: z.record(z.string(), header).default({}),
  auth: z.string().optional(),
  ca: z.union([pem, z.array(pem).transform((all) => all.join("\n"))]).optional(),
  cert: pem.optional(),
  key: pem.optional(),
  agent: z.unknown().optional(),
});

/** Writes the object as a kubeconfig file. An unknown field is kept, so that the bus warns of it. */
export function contentOf(object: KubeConfigObject): Buffer {
  const renamed = (fields: object) =>
    Object.fromEntries(Object.entries(fields).map(([key, value]) => [FILE_KEYS[key] ?? key, value]));
  const file = {
    "current-context": object.getCurrentContext(),
    contexts: object.getContexts()?.map(({ name, cluster, user }) => ({ name, context: { cluster, user } })),
    clusters: object.getClusters()?.map(({ name, ...cluster }) => ({ name, cluster: renamed(cluster) })),
    users: usersOf(object).map(({ name, authProvider, ...user }) => ({
      name,
      user: { ...renamed(user), ...providerFields(authProvider) },
    })),
  };
  return Buffer.from(JSON.stringify(file));
}

/** client-node keeps a token file, such as that of `loadFromCluster`, and sometimes a plugin, in `authProvider`. */
function providerFields(provider: User["authProvider"]): object {
  if (!provider) return {};
  const { name, config } = provider;
  if (config?.exec) return { exec: config.exec };
  if (config?.tokenFile) return { tokenFile: config.tokenFile };
  return { "auth-provider": { name, config: name === "oidc" ? config : undefined } };
}

/**
 * Asks the object itself for a context's credentials, so that its authenticators work, including those that the caller
 * added. The bus does not use this for exec plugins, token files and OIDC: client-node gives a plugin no deadline, reads a
 * token file only once a minute, and cannot reach an OIDC issuer.
 */
export function objectAuthenticator(object: KubeConfigObject, context: string, provider?: string): Authenticator {
  const server = clusterOf(object, context)?.server;
  return async () => {
    const cluster = clusterOf(object, context);
    if (cluster?.server !== server) throw new UsageError("The KubeConfig now names another server. Restart to use it.");
    // client-node serves only the current context. A view leaves the caller's own choice of context as it is.
    const view: KubeConfigObject =
      object.getCurrentContext() === context ? object : Object.create(object, { currentContext: { value: context } });
    const options: Record<string, unknown> = {};
    await view.applyToHTTPSOptions(options).catch((error: unknown) => {
      throw new UsageError(`The KubeConfig's authenticator failed: ${printable(messageOf(error))}`);
    });
    // These two only repeat the cluster's entry, which the bus has applied already.
    if (options.servername === cluster?.tlsServerName) delete options.servername;
    if (options.rejectUnauthorized === !cluster?.skipTLSVerify) delete options.rejectUnauthorized;
    const applied = appliedSchema.safeParse(options);
    if (!applied.success) {
      const problem = printable(firstProblem(applied.error));
      throw new UsageError(`The KubeConfig's authenticator may set only headers, auth, ca, cert and key (${problem}).`);
    }
    const { headers: given, auth, agent: _, ...certificates } = applied.data;
    const headers = {
      ...(auth && { authorization: `Basic ${Buffer.from(auth).toString("base64")}` }),
      ...Object.fromEntries(Object.entries(given).map(([name, value]) => [name.toLowerCase(), value])),
    };
    if (provider !== undefined && !certificates.cert && Object.keys(headers).length === 0) {
      throw new UsageError(
        `The auth-provider ${JSON.stringify(provider)} gives no credentials. Add its authenticator.`,
      );
    }
    return { headers, certificates, renewAt: Date.now() + REREAD_MS };
  };
}

/** Stores the tokens where client-node keeps them, for every user that holds the refresh token `spent`. */
export function saveTokensInObject(object: KubeConfigObject, spent: string, tokens: OidcTokens): void {
  for (const { authProvider } of usersOf(object)) {
    if (authProvider?.config?.["refresh-token"] === spent) Object.assign(authProvider.config, tokens);
  }
}

/** `loadFromOptions` leaves a list undefined if it is not given. */
function usersOf(object: KubeConfigObject): readonly User[] {
  return object.getUsers() ?? [];
}

function clusterOf(object: KubeConfigObject, context: string): Partial<Cluster> | undefined {
  const { cluster } = object.getContexts()?.find(({ name }) => name === context) ?? {};
  return object.getClusters()?.find(({ name }) => name === cluster);
}
