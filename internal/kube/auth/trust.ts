import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { isIP } from "node:net";
import { delimiter, join } from "node:path";
import tls from "node:tls";
import { orUndefined, UsageError } from "../../../api/errors.ts";
import { decodeText } from "../../input/text.ts";
import type { Certificates } from "./authenticator.ts";
import type { ClusterEntry } from "./kubeconfig-file.ts";
import { readSetting } from "./setting-files.ts";

/** Linux distributions keep their certificate authorities here. The bus reads the first bundle that exists, and all folders. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const SYSTEM_FOLDERS = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

const CERTIFICATE = /-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----/g;

/**
 * `secureContext` decides what a connection trusts and presents. The certificates are passed as well, because Node's
 * agent keys its pools by them, and so does not reuse a connection after they rotate.
 */
export type Tls = Certificates &
  Pick<tls.ConnectionOptions, "secureContext" | "servername" | "checkServerIdentity" | "rejectUnauthorized">;

/** Reuses the secure context of `last` if the certificates are the same, since making one is slow. Throws a UsageError. */
export function tlsFor(cluster: ClusterEntry, certificates: Certificates, last?: Tls): Tls {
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

/** An HTTPS proxy is checked against the server's authority, as in kubectl, and also against the machine's authorities. */
export function proxyTrust({ ca, rejectUnauthorized = true }: Partial<Tls>): tls.ConnectionOptions {
  const authorities = [...machineAuthorities(), ...certificatesIn(ca ?? "")];
  return {
    secureContext: tls.createSecureContext({ ca: authorities, allowPartialTrustChain: true }),
    rejectUnauthorized,
  };
}

/** Reads the PEM text that a kubeconfig gives inline, in base64, or else in a file. */
export function readPem(field: string, data: string | undefined, path: string | undefined): string | undefined {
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

/** Returns the authorities that kubectl trusts when the kubeconfig names none, and those that Node trusts. */
function machineAuthorities(): string[] {
  const { SSL_CERT_FILE, SSL_CERT_DIR, NODE_EXTRA_CA_CERTS = "" } = process.env;
  const bundle = SSL_CERT_FILE ? textOf(SSL_CERT_FILE) : (SYSTEM_BUNDLES.map(textOf).find(Boolean) ?? "");
  const files = (SSL_CERT_DIR ? SSL_CERT_DIR.split(delimiter) : SYSTEM_FOLDERS).flatMap(filesIn);
  // `getCACertificates` needs Node 22.15, and can read the keychain of macOS. On Linux the files above are the system's store.
  const stores = process.platform === "linux" ? ["default"] : ["default", "system"];
  const { getCACertificates } = tls as { getCACertificates?(store: string): string[] };
  const nodes = getCACertificates ? stores.flatMap((store) => getCACertificates(store)) : tls.rootCertificates;
  return [...new Set([bundle, ...files.map(textOf), textOf(NODE_EXTRA_CA_CERTS), ...nodes].flatMap(certificatesIn))];
}

/** Splits a bundle, because OpenSSL stops at its first damaged certificate, whereas Go skips that certificate. */
function certificatesIn(text: string): string[] {
  return text.match(CERTIFICATE) ?? [];
}

function isReadable(certificate: string): boolean {
  return orUndefined(() => new X509Certificate(certificate)) !== undefined;
}

function textOf(path: string): string {
  return orUndefined(() => (statSync(path).isFile() ? readFileSync(path, "utf8") : "")) ?? "";
}

function filesIn(folder: string): string[] {
  return orUndefined(() => readdirSync(folder).map((name) => join(folder, name))) ?? [];
}
