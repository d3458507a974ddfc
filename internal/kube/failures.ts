import { ContractBusError, codeOf, messageOf } from "../../api/errors.ts";
import type { Resource } from "../../api/kubernetes.ts";
import type { Health } from "../runtime/source.ts";
import { ApiError } from "./api-error.ts";
import { resourceName } from "./paths.ts";

export type Unhealthy = Extract<Health, { ready: false }>;

export function unhealthy(reason: Unhealthy["reason"], detail: string): Unhealthy {
  return { ready: false, reason, detail };
}

/** A failure that carries the reason which the source should report. */
export class Unready extends ContractBusError {
  readonly reason: Unhealthy["reason"];

  constructor(reason: Unhealthy["reason"], detail: string) {
    super(detail);
    this.reason = reason;
  }
}

/** Turns a server's or a program's text into one short line that is safe for a log or a terminal. */
export function printable(text: string): string {
  const line = text.slice(0, 1000).replace(/[\p{Cc}\p{Cf}\s]+/gu, " ");
  return line.trim() + (text.length > 1000 ? "…" : "");
}

/** `versions` are those in which the server does serve the kind. */
export function notInstalled(resource: Resource, versions: readonly string[] = []): Unready {
  const name = resourceName(resource);
  return new Unready(
    "not-installed",
    versions.length === 0
      ? `${name} ${resource.version} is not installed; waiting for its CRD to be applied`
      : `${name} is served as ${printable(versions.join(", "))}, but the bus reads ${resource.version}; ` +
          `apply a CRD in which ${resource.version} has \`served: true\``,
  );
}

export function listNotFound(resource: Resource): Unhealthy {
  const remedy = "unless its CRD is being deleted, let any proxy in between pass that path on";
  return unhealthy("source-down", `${resourceName(resource)} is installed, but its list is answered 404; ${remedy}`);
}

/** Returns the health that a failed list or watch leads to, with a remedy in its detail. */
export function healthAfter(error: unknown, verb: "list" | "watch", resource: Resource): Unhealthy {
  if (error instanceof Unready) return unhealthy(error.reason, error.message);
  const name = resourceName(resource);
  const { status, remedy } = error instanceof ApiError ? error : {};
  switch (status) {
    case 401:
    case 403:
      if (status === 401 || remedy) return unhealthy("forbidden", `cannot ${verb} ${name}: ${messageOf(error)}`);
      return unhealthy("forbidden", `may not ${verb} ${name}; grant list and watch on it (${messageOf(error)})`);
    case 404:
      return unhealthy("not-installed", notInstalled(resource).message);
    default:
      return unhealthy("source-down", messageOf(error));
  }
}

const WRONG_AUTHORITY =
  "its certificate is not from the kubeconfig's certificate-authority; export the kubeconfig again";
const UNKNOWN_AUTHORITY =
  "its certificate is from no authority that this machine trusts; set certificate-authority in the kubeconfig, or SSL_CERT_FILE";
const CONNECTION_ADVICE: Readonly<Record<string, string>> = {
  ECONNREFUSED: "the connection was refused; check that it runs, and the server's address",
  ECONNRESET: "the connection was cut",
  EPIPE: "the connection was cut",
  ENOTFOUND: "its host name is unknown; check the server's address",
  EPROTO: "it does not speak TLS; check the server's scheme and port",
  CERT_HAS_EXPIRED: "its certificate has expired; renew it, or check this machine's clock",
  CERT_NOT_YET_VALID: "its certificate is not valid yet; check this machine's clock",
  ERR_SSL_TLSV13_ALERT_CERTIFICATE_REQUIRED: "it demands a client certificate; give the kubeconfig's user one",
  ERR_TLS_CERT_ALTNAME_INVALID: "its certificate is for another name; set tls-server-name in the kubeconfig",
  CERT_SIGNATURE_FAILURE: WRONG_AUTHORITY,
  DEPTH_ZERO_SELF_SIGNED_CERT: WRONG_AUTHORITY,
  SELF_SIGNED_CERT_IN_CHAIN: WRONG_AUTHORITY,
  UNABLE_TO_GET_ISSUER_CERT_LOCALLY: WRONG_AUTHORITY,
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: WRONG_AUTHORITY,
};

/** Makes the error for a request that got no complete reply. */
export function connectionFailure(origin: string, cause: unknown, hasAuthority: boolean): ApiError {
  if (cause instanceof ApiError) return cause;
  const code = codeOf(cause);
  const advice = CONNECTION_ADVICE[code] ?? printable(messageOf(cause) || code);
  const why = advice === WRONG_AUTHORITY && !hasAuthority ? UNKNOWN_AUTHORITY : advice;
  return new ApiError(`cannot reach the API server at ${origin}: ${why}`, { cause });
}
