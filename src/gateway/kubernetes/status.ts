import type { Refusal } from "../http/refusal.ts";

/** Clients go by these words, and not by the message. */
const REASONS: Readonly<Record<number, string>> = {
  400: "BadRequest",
  401: "Unauthorized",
  403: "Forbidden",
  404: "NotFound",
  405: "MethodNotAllowed",
  406: "NotAcceptable",
  410: "Expired",
  413: "RequestEntityTooLarge",
  429: "TooManyRequests",
  500: "InternalError",
  503: "ServiceUnavailable",
  504: "Timeout",
};

export function isKubernetesPath(url: string): boolean {
  return url.startsWith("/clusters/");
}

/** A refusal as Kubernetes writes it. */
export function statusObjectOf({ status, message }: Refusal): object {
  return {
    kind: "Status",
    apiVersion: "v1",
    metadata: {},
    status: "Failure",
    message,
    reason: REASONS[status],
    code: status,
  };
}
