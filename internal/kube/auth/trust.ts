import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { isIP } from "node:net";
import { delimiter, join } from "node:path";
import tls from "node:tls";
import { UsageError } from "../../../api/errors.ts";
import type { Cluster } from "./kubeconfig.ts";

/** Where Linux distributions keep their authorities. The first bundle that exists is used, and every folder. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const SYSTEM_FOLDERS = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

const CERTIFICATE = /-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----/g;

/** Each is in PEM. */
export interface Certificates {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

/** The context decides what a connection trusts and presents. The certificates beside it keep an agent's pools apart. */
export type Tls = Certificates &
  Pick<tls.ConnectionOptions, "secureContext" | "servername" | "checkServerIdentity" | "rejectUnauthorized">;

/** Making a context is slow, so that of `last` is used again if it fits. Throws a UsageError. */
export function tlsFor(cluster: Cluster, certificates: Certificates, last?: Tls): Tls {
  const { ca, cert, key } = certificates;
  const fits = last && last.ca === ca && last.cert === cert && last.key === key;
  const name = cluster["tls-server-name"]?.replace(/\.$/, "");
  return {
    ...certificates,
    secureContext: fits ? last.secureContext : secureContext(certificates),
    ...(cluster["insecure-skip-tls-verify"] && { rejectUnauthorized: false }),
    // An IP address is checked against the certificate, but may not be sent as the server's name.
    ...(name && { servername: isIP(name) ? "" : name }),
    ...(name && { checkServerIdentity: (_, certificate) => tls.checkServerIdentity(name, certificate) }),
  };
}

/** kubectl checks an HTTPS proxy as it checks the server. The machine's own authorities count here too. */
export function proxyTrust({ ca, rejectUnauthorized = true }: Partial<Tls>): tls.ConnectionOptions {
  const authorities = [...machineAuthorities(), ...certificatesIn(ca ?? "")];
  return {
    secureContext: tls.createSecureContext({ ca: authorities, allowPartialTrustChain: true }),
    rejectUnauthorized,
  };
}

function secureContext({ ca, cert, key }: Certificates): tls.SecureContext {
  if (!cert !== !key) throw new UsageError("client-certificate and client-key go together. Set both, or neither.");
  const authorities = ca === undefined ? machineAuthorities() : certificatesIn(ca).filter(isReadable);
  if (authorities.length === 0) {
    throw new UsageError("The certificate-authority holds no readable certificate. Export the kubeconfig again.");
  }
  try {
    // Go trusts any certificate that it is given, be it an intermediate or the server's own. OpenSSL wants a root.
    return tls.createSecureContext({ ca: authorities, cert, key, allowPartialTrustChain: true });
  } catch (error) {
    const { reason = "unreadable" } = error as { reason?: string };
    throw new UsageError(`The client certificate and key are unusable (${reason}). Give a matching, unencrypted pair.`);
  }
}

/** Those that kubectl trusts when the kubeconfig names none, and those that Node trusts. */
function machineAuthorities(): string[] {
  const { SSL_CERT_FILE, SSL_CERT_DIR, NODE_EXTRA_CA_CERTS = "" } = process.env;
  const bundle = SSL_CERT_FILE ? textOf(SSL_CERT_FILE) : (SYSTEM_BUNDLES.map(textOf).find(Boolean) ?? "");
  const files = (SSL_CERT_DIR ? SSL_CERT_DIR.split(delimiter) : SYSTEM_FOLDERS).flatMap(filesIn);
  // Node 22.15 added this, and with it the keychain of macOS. On Linux the files above are the system's store.
  const stores = process.platform === "linux" ? ["default"] : ["default", "system"];
  const { getCACertificates } = tls as { getCACertificates?(store: string): string[] };
  const nodes = getCACertificates ? stores.flatMap((store) => getCACertificates(store)) : tls.rootCertificates;
  return [...new Set([bundle, ...files.map(textOf), textOf(NODE_EXTRA_CA_CERTS), ...nodes].flatMap(certificatesIn))];
}

/** OpenSSL stops at the first damaged certificate of a bundle, where Go skips it. So each is given on its own. */
function certificatesIn(text: string): string[] {
  return text.match(CERTIFICATE) ?? [];
}

function isReadable(certificate: string): boolean {
  return orElse(false, () => Boolean(new X509Certificate(certificate)));
}

function textOf(path: string): string {
  return orElse("", () => (statSync(path).isFile() ? readFileSync(path, "utf8") : ""));
}

function filesIn(folder: string): string[] {
  return orElse([], () => readdirSync(folder).map((name) => join(folder, name)));
}

function orElse<Value>(fallback: Value, attempt: () => Value): Value {
  try {
    return attempt();
  } catch {
    return fallback;
  }
}
