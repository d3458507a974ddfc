import { X509Certificate } from "node:crypto";
import type { OutgoingHttpHeaders } from "node:http";
import { UsageError } from "../../../api/errors.ts";
import { decodeText } from "../../input/text.ts";
import { proxyFor } from "../http/proxies.ts";
import { type Authenticator, type Certificates, type Issued, REREAD_MS } from "./authenticator.ts";
import { runExecPlugin } from "./exec-plugin.ts";
import type { Target } from "./kubeconfig.ts";
import { hasCertificate, type User } from "./kubeconfig-file.ts";
import { readSetting } from "./setting-files.ts";
import { readPem, type Tls, tlsFor } from "./trust.ts";

/** Holds what one request presents to the server, and the authorities that it trusts. */
export interface Credential {
  /** Undefined for a server that speaks plain HTTP. */
  readonly tls: Tls | undefined;
  readonly headers: OutgoingHttpHeaders;
}

interface Stored {
  readonly target: Target;
  readonly certificates: Certificates;
  readonly token: string | undefined;
  readonly authenticator: Authenticator | undefined;
  readonly readAt: number;
}

/** Follows the credentials of one context as they rotate. Its failures are UsageErrors that quote nothing secret. */
export class Credentials {
  readonly #reread: () => Target;
  readonly #warn: (message: string) => void;
  readonly #closed = new AbortController();
  #stored: Stored;
  #tls: Tls;
  /** Says why the files could not be used when they were last read. */
  #readFailure: string | undefined;
  #issued: Issued | undefined;
  #issuing: Promise<Issued> | undefined;

  /** Checks all that can be checked without running a plugin or reaching a server. */
  constructor(reread: () => Target, warn: (message: string) => void = () => {}) {
    this.#reread = reread;
    this.#warn = warn;
    this.#stored = readStored(reread());
    this.#tls = tlsFor(this.target.cluster, this.#stored.certificates);
    proxyFor(new URL(this.target.cluster.server), this.target.cluster["proxy-url"]);
  }

  get target(): Target {
    return this.#stored.target;
  }

  get ca(): string | undefined {
    return this.#stored.certificates.ca;
  }

  /** As in kubectl, a server that is not `secure` gets no secret, and no authenticator runs for such a server. */
  async current(secure: boolean): Promise<Credential> {
    if (performance.now() - this.#stored.readAt > REREAD_MS) this.#refresh();
    const { target, certificates, token } = this.#stored;
    const { cluster, user } = target;
    if (!secure) return { tls: undefined, headers: impersonationOf(user) };
    const issued = await this.#issue();
    this.#tls = tlsFor(cluster, { ...certificates, ...issued?.certificates }, this.#tls);
    const headers = { ...authorizationOf(user, issued?.token ?? token), ...issued?.headers, ...impersonationOf(user) };
    return { tls: this.#tls, headers };
  }

  /** Call this when the server refuses a credential. The authenticator runs again, unless it has done so since. */
  discard({ tls, headers }: Credential): void {
    const { token, certificates } = this.#issued ?? {};
    if (token ? headers.authorization === `Bearer ${token}` : tls?.cert === certificates?.cert)
      this.#issued = undefined;
    this.#refresh();
  }

  /** Says what the user should do about a 401 for this credential. */
  remedyFor({ tls, headers }: Credential): string {
    if (!tls) return "none are sent over plain HTTP, so give the server an https:// address";
    if (this.#readFailure) return `they are those of an earlier reading of the files. ${this.#readFailure}`;
    if (headers.authorization) return "renew them";
    if (!tls.cert) return "the context's user has none, so give it a token, a client certificate or an exec plugin";
    const expiry = new Date(new X509Certificate(tls.cert).validTo);
    return expiry.getTime() < Date.now()
      ? `the client certificate expired at ${expiry.toISOString()}, so renew it`
      : "use a client certificate that this cluster signed, or a token if a proxy in between ends TLS";
  }

  /** Says what `current` is waiting for, when that takes too long for a request. */
  get delay(): string {
    const { authenticator, user } = this.target;
    if (!authenticator) return "the credential plugin is still running";
    const isOidc = user["auth-provider"]?.name === "oidc";
    return `${isOidc ? "the OIDC issuer" : "the KubeConfig's authenticator"} has not answered yet`;
  }

  /** Ends any plugin or OIDC refresh that is running. */
  close(): void {
    this.#closed.abort();
  }

  /** Keeps the last good credentials if a file is half written or missing, or if it now names another server. */
  #refresh(): void {
    const last = this.#stored;
    this.#stored = { ...last, readAt: performance.now() };
    try {
      const next = readStored(this.#reread());
      if (next.target.cluster.server !== last.target.cluster.server) {
        throw new UsageError("The kubeconfig now names another server. Restart to use it.");
      }
      const hasRotated = JSON.stringify(next.certificates) !== JSON.stringify(last.certificates);
      if (hasRotated) this.#tls = tlsFor(next.target.cluster, next.certificates);
      this.#stored = next;
      this.#readFailure = undefined;
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      this.#readFailure = error.message;
    }
  }

  /** Requests that come while the authenticator runs all wait for that one run. */
  async #issue(): Promise<Issued | undefined> {
    const { authenticator } = this.#stored;
    if (!authenticator) return undefined;
    if (this.#issued && Date.now() < this.#issued.renewAt) return this.#issued;
    this.#issuing ??= authenticator(this.#closed.signal, this.#warn).finally(() => {
      this.#issuing = undefined;
    });
    this.#issued = await this.#issuing;
    return this.#issued;
  }
}

function readStored(target: Target): Stored {
  const { cluster, user } = target;
  if (user.exec && !user.exec.command) throw new UsageError("The user's exec has no command. Name the plugin there.");
  const certificates: Certificates = {
    ca: readPem("certificate-authority", cluster["certificate-authority-data"], cluster["certificate-authority"]),
    ...(hasCertificate(user) && {
      cert: readPem("client-certificate", user["client-certificate-data"], user["client-certificate"]),
      key: readPem("client-key", user["client-key-data"], user["client-key"]),
    }),
  };
  const token = target.authenticator ? undefined : storedToken(user)?.trim();
  if (token !== undefined && !/^[\x21-\x7e]+$/.test(token)) {
    throw new UsageError("The token is empty, or holds a space or a line break. Copy it again, on one line.");
  }
  // As in kubectl, a plugin is run only for a user who has no other credential.
  const exec = token === undefined && !user.username && !certificates.cert && user.exec;
  const plugin: Authenticator | undefined = exec
    ? (signal) => runExecPlugin(exec, cluster, certificates.ca, signal)
    : undefined;
  return { target, certificates, token, authenticator: target.authenticator ?? plugin, readAt: performance.now() };
}

/** kubectl supports no auth provider but oidc. An id-token that the bus cannot refresh is used as it is stored. */
function storedToken(user: User): string | undefined {
  if (user.tokenFile) return readToken(user.tokenFile, user.token);
  const provider = user["auth-provider"];
  const token = user.token ?? (provider?.name === "oidc" ? provider.config?.["id-token"] : undefined);
  if (token !== undefined || !provider || user.exec) return token;
  throw new UsageError(
    `The auth-provider ${JSON.stringify(provider.name ?? "")} gives no token. Use its exec plugin instead.`,
  );
}

/** As in kubectl, the file comes first, and `token` is used while the file is missing or empty. */
function readToken(path: string, token: string | undefined): string {
  try {
    return decodeText(readSetting(path, "the token file")).trim() || (token ?? "");
  } catch (error) {
    if (token === undefined) throw error;
    return token;
  }
}

function authorizationOf({ username, password = "" }: User, token: string | undefined): OutgoingHttpHeaders {
  if (token !== undefined) return { authorization: `Bearer ${token}` };
  return username ? { authorization: `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}` } : {};
}

function impersonationOf(user: User): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = {};
  const add = (name: string, values: readonly string[] = []): void => {
    // The server reads a header as UTF-8, and Node writes one byte for each character.
    if (values.length > 0) headers[name] = values.map((value) => Buffer.from(value).toString("latin1"));
  };
  if (user.as) add("impersonate-user", [user.as]);
  if (user["as-uid"]) add("impersonate-uid", [user["as-uid"]]);
  add("impersonate-group", user["as-groups"]);
  for (const [name, values] of Object.entries(user["as-user-extra"] ?? {})) {
    add(`impersonate-extra-${encodeURIComponent(name)}`, values);
  }
  return headers;
}
