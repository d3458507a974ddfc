import { X509Certificate } from "node:crypto";
import type { OutgoingHttpHeaders } from "node:http";
import { UsageError } from "../../../api/errors.ts";
import { decodeText } from "../../input/text.ts";
import { proxyFor } from "../http/proxies.ts";
import { type Issued, runExecPlugin } from "./exec-plugin.ts";
import type { Target } from "./kubeconfig.ts";
import { hasCertificate, type User } from "./kubeconfig-file.ts";
import { readSetting } from "./setting-files.ts";
import { type Certificates, type Tls, tlsFor } from "./trust.ts";

/** Files are read again for any request that comes this long after the last reading. */
const REREAD_MS = 1_000;

/** What one request presents, and whom it trusts. */
export interface Credential {
  /** Undefined for a server that speaks plain HTTP. */
  readonly tls: Tls | undefined;
  readonly headers: OutgoingHttpHeaders;
}

interface Stored {
  readonly target: Target;
  readonly certificates: Certificates;
  readonly token: string | undefined;
  readonly readAt: number;
}

/** The credentials of one context, followed as they rotate. Failures are UsageErrors that quote nothing secret. */
export class Credentials {
  readonly #reread: () => Target;
  readonly #closed = new AbortController();
  #stored: Stored;
  #tls: Tls;
  /** Why the latest reading of the files was not taken up. */
  #unread: string | undefined;
  #issued: Issued | undefined;
  #issuing: Promise<Issued> | undefined;

  /** Checks all that can be checked without running a plugin or reaching a server. */
  constructor(reread: () => Target) {
    this.#reread = reread;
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

  /** Like kubectl, it gives no secret to a server that is not `secure`, and runs no plugin for one. */
  async current(secure: boolean): Promise<Credential> {
    if (performance.now() - this.#stored.readAt > REREAD_MS) this.#refresh();
    const { target, certificates, token } = this.#stored;
    const { cluster, user } = target;
    if (!secure) return { tls: undefined, headers: impersonationOf(user) };
    const issued = token !== undefined || user.username || certificates.cert ? undefined : await this.#issue();
    const presented = issued?.cert ? { ...certificates, cert: issued.cert, key: issued.key } : certificates;
    this.#tls = tlsFor(cluster, presented, this.#tls);
    return { tls: this.#tls, headers: { ...authorizationOf(user, token ?? issued?.token), ...impersonationOf(user) } };
  }

  /** Call when the server refuses a credential. The next request gets a new one, unless there is one already. */
  discard({ tls, headers }: Credential): void {
    const { token, cert } = this.#issued ?? {};
    if (token ? headers.authorization === `Bearer ${token}` : tls?.cert === cert) this.#issued = undefined;
    this.#refresh();
  }

  /** What to do about a 401 for this credential. */
  remedyFor({ tls, headers }: Credential): string {
    if (!tls) return "none are sent over plain HTTP, so give the server an https:// address";
    if (this.#unread) return `they are those of an earlier reading of the files. ${this.#unread}`;
    if (headers.authorization) return "renew them";
    if (!tls.cert) return "the context's user has none, so give it a token, a client certificate or an exec plugin";
    const expiry = new Date(new X509Certificate(tls.cert).validTo);
    return expiry.getTime() < Date.now()
      ? `the client certificate expired at ${expiry.toISOString()}, so renew it`
      : "use a client certificate that this cluster signed, or a token if a proxy in between ends TLS";
  }

  /** Ends any plugin that is running. */
  close(): void {
    this.#closed.abort();
  }

  /** Files that are half written, missing, or now meant for another server leave the last good reading in use. */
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
      this.#unread = undefined;
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      this.#unread = error.message;
    }
  }

  /** Requests that come while the plugin runs all wait for that one run. */
  async #issue(): Promise<Issued | undefined> {
    const { cluster, user } = this.target;
    if (!user.exec) return undefined;
    if (this.#issued && Date.now() < this.#issued.renewAt) return this.#issued;
    this.#issuing ??= runExecPlugin(user.exec, cluster, this.ca, this.#closed.signal).finally(() => {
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
    ca: pem("certificate-authority", cluster["certificate-authority-data"], cluster["certificate-authority"]),
    ...(hasCertificate(user) && {
      cert: pem("client-certificate", user["client-certificate-data"], user["client-certificate"]),
      key: pem("client-key", user["client-key-data"], user["client-key"]),
    }),
  };
  const token = storedToken(user)?.trim();
  if (token !== undefined && !/^[\x21-\x7e]+$/.test(token)) {
    throw new UsageError("The token is empty, or holds a space or a line break. Copy it again, on one line.");
  }
  return { target, certificates, token, readAt: performance.now() };
}

/** Of the auth providers, kubectl has only oidc left. It renews that token in the file, from where it is read again. */
function storedToken(user: User): string | undefined {
  if (user.tokenFile) return readToken(user.tokenFile, user.token);
  const provider = user["auth-provider"];
  const token = user.token ?? (provider?.name === "oidc" ? provider.config?.["id-token"] : undefined);
  if (token !== undefined || !provider || user.exec) return token;
  throw new UsageError(
    `The auth-provider ${JSON.stringify(provider.name ?? "")} gives no token. Use its exec plugin instead.`,
  );
}

/** As in kubectl, the file comes first, and `token` stands in while the file is missing or empty. */
function readToken(path: string, token: string | undefined): string {
  try {
    return decodeText(readSetting(path, "the token file")).trim() || (token ?? "");
  } catch (error) {
    if (token === undefined) throw error;
    return token;
  }
}

function pem(field: string, data: string | undefined, path: string | undefined): string | undefined {
  const content = data ? Buffer.from(data, "base64") : path && readSetting(path, `the ${field} file`);
  if (!content) return undefined;
  const text = decodeText(content);
  if (/-----BEGIN [A-Z0-9 ]+-----[^-]/.test(text) && text.includes("-----END ")) return text;
  throw new UsageError(
    data
      ? `${field}-data is not a whole PEM file in base64. Export it again with \`kubectl config view --raw\`.`
      : `The ${field} file ${JSON.stringify(path)} is not PEM. Convert it with openssl.`,
  );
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
