import { ContractBusError, codeOf, messageOf } from "../../api/errors.ts";
import type { Resource } from "../../api/kubernetes.ts";
import type { Health } from "../runtime/source.ts";
import { ApiError } from "./api-error.ts";
import { resourceName } from "./paths.ts";

export type Unhealthy = Extract<Health, { ready: false }>;

export function unhealthy(reason: Unhealthy["reason"], detail: string): Unhealthy {
  return { ready: false, reason, detail };
}

/** A failure whose reason is known already. */
export class Unready extends ContractBusError {
  readonly reason: Unhealthy["reason"];

  constructor(reason: Unhealthy["reason"], detail: string) {
    super(detail);
    this.reason = reason;
  }
}

/** One short line of a server's or a program's text, safe for a log or a terminal. */
export function printable(text: string): string {
  const line = text.slice(0, 1000).replace(/[\p{Cc}\p{Cf}\s]+/gu, " ");
  return line.trim() + (text.length > 1000 ? "…" : "");
}

export function notInstalled(resource: Resource): Unready {
  const what = `${resourceName(resource)} ${resource.version}`;
  return new Unready("not-installed", `${what} is not installed; waiting for its CRD to be applied`);
}

/** What a failed list or watch means, with the remedy. */
export function healthAfter(error: unknown, verb: "list" | "watch", resource: Resource): Unhealthy {
  if (error instanceof Unready) return unhealthy(error.reason, error.message);
  const name = resourceName(resource);
  switch (error instanceof ApiError ? error.status : undefined) {
    case 401:
      return unhealthy("forbidden", `cannot ${verb} ${name}: ${messageOf(error)}`);
    case 403:
      return unhealthy("forbidden", `may not ${verb} ${name}; grant list and watch on it (${messageOf(error)})`);
    case 404:
      return unhealthy("not-installed", notInstalled(resource).message);
    default:
      return unhealthy("source-down", messageOf(error));
  }
}

const WRONG_AUTHORITY =
  "its certificate is not from the kubeconfig's certificate-authority; export the kubeconfig again";
const CONNECTION_ADVICE: Readonly<Record<string, string>> = {
  ECONNREFUSED: "the connection was refused; check that it runs, and the server's address",
  ECONNRESET: "the connection was cut",
  EPIPE: "the connection was cut",
  ENOTFOUND: "its host name is unknown; check the server's address",
  EPROTO: "it does not speak TLS; check the server's scheme and port",
  CERT_HAS_EXPIRED: "its certificate has expired; renew it, or check this machine's clock",
  ERR_TLS_CERT_ALTNAME_INVALID: "its certificate is for another name; set tls-server-name in the kubeconfig",
  CERT_SIGNATURE_FAILURE: WRONG_AUTHORITY,
  DEPTH_ZERO_SELF_SIGNED_CERT: WRONG_AUTHORITY,
  SELF_SIGNED_CERT_IN_CHAIN: WRONG_AUTHORITY,
  UNABLE_TO_GET_ISSUER_CERT_LOCALLY: WRONG_AUTHORITY,
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: WRONG_AUTHORITY,
};

/** For a request that got no whole reply. */
export function connectionFailure(origin: string, cause: unknown): ApiError {
  if (cause instanceof ApiError) return cause;
  const code = codeOf(cause);
  const why = CONNECTION_ADVICE[code] ?? printable(messageOf(cause) || code);
  return new ApiError(`cannot reach the API server at ${origin}: ${why}`, { cause });
}
