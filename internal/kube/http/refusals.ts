import { type IncomingHttpHeaders, STATUS_CODES } from "node:http";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { ApiError } from "../api-error.ts";
import { printable } from "../failures.ts";

const MAX_RETRY_AFTER_MS = 300_000;
const MAX_QUOTED_LENGTH = 200;

export const CUT_SHORT = "CutShort";

const statusSchema = z.object({
  kind: z.string().optional(),
  code: z.number().optional(),
  reason: z.string().optional(),
  message: z.string().optional(),
  details: z.object({ retryAfterSeconds: z.number().optional() }).nullish(),
});
type Status = z.infer<typeof statusSchema>;

const CHECK_THE_PROXY = "check the server's address, and what any proxy or firewall in between allows";
const RAISE_THE_LIMIT = "raise that limit on any proxy in between, or use a shorter token";
const REMEDIES: Readonly<Record<number, string>> = {
  407: "put the proxy's user and password in proxy-url or HTTPS_PROXY",
  413: "send less, or raise the limit on a request's size in any proxy in between",
  414: RAISE_THE_LIMIT,
  429: "if that lasts, give the bus a FlowSchema with a larger share, or raise the rate limit of any proxy in between",
  431: RAISE_THE_LIMIT,
};

/** These causes are recognised by the server's message, since the usual remedy for their status would not fix them. */
const SPECIAL_CAUSES: readonly (readonly [RegExp, string])[] = [
  [/cannot impersonate/, "grant the kubeconfig's user the verb impersonate, or remove `as` from it"],
  [
    /User "system:anonymous"/,
    "no credentials reached the server, so check the context's user, and any proxy in between",
  ],
  [/cannot get path "\/api/, "bind the ClusterRole system:discovery to the bus's user"],
  [/^service unavailable$/, "if an aggregated API serves the group, `kubectl get apiservices` shows what is wrong"],
  [/conversion webhook/, "mend the CRD's conversion webhook"],
];

export function isWebPage(headers: IncomingHttpHeaders): boolean {
  return /^text\/html/i.test(headers["content-type"] ?? "");
}

/** Some proxies pass a failure on with the status 200. */
export function isFailureStatus(reply: unknown): boolean {
  const { kind, code = 0 } = statusSchema.safeParse(reply).data ?? {};
  return kind === "Status" && code >= 400;
}

export function cutShort(): ApiError {
  const remedy = "check the limits on time and size of any proxy in between";
  return new ApiError("the reply is cut short or damaged, and so not JSON", { reason: CUT_SHORT, remedy });
}

/** Makes the error for a Status object that came inside a 2xx reply, such as the object of a watch's ERROR event. */
export function refusal(body: unknown): ApiError {
  const status = statusSchema.safeParse(body).data ?? {};
  return errorOf(status.code ?? 500, status);
}

/** Makes the error for a reply that is a failure or a web page. */
export function refusalOf(code: number, headers: IncomingHttpHeaders, text: string): ApiError {
  const status = readJson(statusSchema, text);
  if (status && code >= 300) return errorOf(code, status, headers);
  const quoted = isWebPage(headers) || text.trimStart().startsWith("<") ? /<title>([^<]*)/i.exec(text)?.[1] : text;
  const message = quoted?.slice(0, MAX_QUOTED_LENGTH).trim();
  if (code >= 300) return errorOf(code, { message }, headers, CHECK_THE_PROXY);
  const title = message ? ` (${printable(message)})` : "";
  const remedy = "check the server's address, and whether a proxy in between wants a sign-in";
  return new ApiError(`the reply is a web page${title}, not JSON`, { remedy });
}

/** `foreignRemedy` is given for a reply that is not a Status object, and so may have come from a proxy. */
function errorOf(code: number, status: Status, headers: IncomingHttpHeaders = {}, foreignRemedy?: string): ApiError {
  const { reason, details } = status;
  const message = withoutQuotedObject(status.message ?? "");
  if (code === 401) {
    return new ApiError("the API server does not accept the credentials", {
      status: code,
      reason,
      remedy: "renew them",
    });
  }
  const retryAfter = headers["retry-after"];
  const waitMs = retryAfter === undefined ? (details?.retryAfterSeconds ?? 0) * 1000 : parseRetryAfter(retryAfter);
  const remedy =
    SPECIAL_CAUSES.find(([words]) => words.test(message))?.[1] ??
    REMEDIES[code] ??
    (code >= 500 ? "check the health of the API server, of its etcd and of any proxy in between" : foreignRemedy);
  const answered = `the API server answered ${code} ${STATUS_CODES[code] ?? ""}`.trim();
  // The server's verdict on the request itself, such as a 422, gets no prefix: it is a whole sentence that a tenant may see.
  const isVerdict = code < 500 && !REMEDIES[code] && !foreignRemedy;
  const said = !message ? answered : isVerdict ? printable(message) : `${answered} (${printable(message)})`;
  return new ApiError(said, {
    status: code,
    reason,
    remedy,
    retryAfterMs: waitMs > 0 ? Math.min(waitMs, MAX_RETRY_AFTER_MS) : undefined,
  });
}

/** The refusal of a patch quotes the whole object before it names the unknown fields, which would be cut off. */
function withoutQuotedObject(message: string): string {
  return message.slice(Math.max(0, message.lastIndexOf("strict decoding error: ")));
}

/** The header holds a number of seconds or a date. Returns milliseconds. */
function parseRetryAfter(header: string): number {
  return /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
}
