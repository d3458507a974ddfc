import type { OutgoingHttpHeaders } from "node:http";
import { createSecureContext } from "node:tls";
import { UsageError } from "../../api/errors.ts";
import { type Issued, runExecPlugin } from "./exec-plugin.ts";
import { decodeText, readSetting, type Target, type User } from "./kubeconfig.ts";
import { proxyFor } from "./proxies.ts";

/** Files are read again for any request that comes this long after the last reading. */
const REREAD_MS = 1_000;

interface Tls {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly servername?: string;
  readonly rejectUnauthorized?: boolean;
}

/** What one request presents, and whom it trusts. */
export interface Credential {
  readonly tls: Tls;
  readonly headers: OutgoingHttpHeaders;
}

interface Stored {
  readonly target: Target;
  readonly tls: Tls;
  readonly token: string | undefined;
  readonly readAt: number;
}

/** The credentials of one context, followed as they rotate. Failures are UsageErrors that quote nothing secret. */
export class Credentials {
  readonly #reread: () => Target;
  readonly #closed = new AbortController();
  #stored: Stored;
  #issued: Issued | undefined;
  #issuing: Promise<Issued> | undefined;

  /** Checks all that can be checked without running a plugin or reaching a server. */
  constructor(reread: () => Target) {
    this.#reread = reread;
    this.#stored = readStored(reread());
    checkTls(this.#stored.tls);
    proxyFor(new URL(this.target.cluster.server), this.target.cluster["proxy-url"]);
  }

  get target(): Target {
    return this.#stored.target;
  }

  get ca(): string | undefined {
    return this.#stored.tls.ca;
  }

  async current(): Promise<Credential> {
    if (performance.now() - this.#stored.readAt > REREAD_MS) this.#refresh();
    const { target, tls, token } = this.#stored;
    const issued = target.user.exec && token === undefined ? await this.#issue() : undefined;
    return {
      tls: issued?.cert ? { ...tls, cert: issued.cert, key: issued.key } : tls,
      headers: headersOf(target.user, token ?? issued?.token),
    };
  }

  /** Call when the server refuses them: the next request gets new ones. */
  discard(): void {
    this.#issued = undefined;
    this.#refresh();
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
      if (next.target.cluster.server !== last.target.cluster.server) return;
      if (JSON.stringify(next.tls) !== JSON.stringify(last.tls)) checkTls(next.tls);
      this.#stored = next;
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
    }
  }

  /** Requests that come while the plugin runs all wait for that one run. */
  async #issue(): Promise<Issued | undefined> {
    if (this.#issued && Date.now() < this.#issued.renewAt) return this.#issued;
    const { cluster, user } = this.target;
    if (!user.exec) return undefined;
    this.#issuing ??= runExecPlugin(user.exec, cluster, this.ca, this.#closed.signal).finally(() => {
      this.#issuing = undefined;
    });
    this.#issued = await this.#issuing;
    return this.#issued;
  }
}

function readStored(target: Target): Stored {
  const { cluster, user } = target;
  const tls: Tls = {
    ca: pem("certificate-authority", cluster["certificate-authority-data"], cluster["certificate-authority"]),
    cert: pem("client-certificate", user["client-certificate-data"], user["client-certificate"]),
    key: pem("client-key", user["client-key-data"], user["client-key"]),
    ...(cluster["tls-server-name"] && { servername: cluster["tls-server-name"] }),
    ...(cluster["insecure-skip-tls-verify"] && { rejectUnauthorized: false }),
  };
  const token = storedToken(user)?.trim();
  if (token !== undefined && !/^[\x21-\x7e]+$/.test(token)) {
    throw new UsageError("The token is empty, or holds a space or a line break. Copy it again, on one line.");
  }
  return { target, tls, token, readAt: performance.now() };
}

/** Of the auth providers, kubectl has only oidc left. It renews that token in the file, from where it is read again. */
function storedToken(user: User): string | undefined {
  if (user.tokenFile) return decodeText(readSetting(user.tokenFile, "the token file"));
  const provider = user["auth-provider"];
  const token = user.token ?? (provider?.name === "oidc" ? provider.config?.["id-token"] : undefined);
  if (token !== undefined || !provider || user.exec) return token;
  throw new UsageError(
    `The auth-provider ${JSON.stringify(provider.name)} gives no token. Use its exec plugin instead.`,
  );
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

function checkTls({ cert, key }: Tls): void {
  if (!cert !== !key) throw new UsageError("client-certificate and client-key go together. Set both, or neither.");
  try {
    if (cert) createSecureContext({ cert, key });
  } catch (error) {
    const { reason = "unreadable" } = error as { reason?: string };
    throw new UsageError(`The client certificate and key are unusable (${reason}). Give a matching, unencrypted pair.`);
  }
}

function headersOf(user: User, token: string | undefined): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = {};
  if (token !== undefined) headers.authorization = `Bearer ${token}`;
  else if (user.username) headers.authorization = `Basic ${base64(`${user.username}:${user.password ?? ""}`)}`;
  if (user.as) headers["impersonate-user"] = user.as;
  if (user["as-uid"]) headers["impersonate-uid"] = user["as-uid"];
  if (user["as-groups"]) headers["impersonate-group"] = user["as-groups"];
  for (const [name, values] of Object.entries(user["as-user-extra"] ?? {})) {
    headers[`impersonate-extra-${encodeURIComponent(name)}`] = values;
  }
  return headers;
}

function base64(text: string): string {
  return Buffer.from(text).toString("base64");
}
