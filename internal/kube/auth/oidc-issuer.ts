import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import https from "node:https";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { codeOf, messageOf, UsageError } from "../../../api/errors.ts";
import { childController } from "../../async/index.ts";
import { printable } from "../failures.ts";
import { Pools } from "../http/pools.ts";
import { readPem, type Tls, tlsFor } from "./trust.ts";

/** The limit for both requests of a refresh together. */
const TIMEOUT_MS = 10_000;
const MAX_REPLY_LENGTH = 1024 * 1024;

/** The `config` of a kubeconfig's oidc auth-provider. */
export interface OidcConfig {
  readonly "idp-issuer-url": string;
  readonly "client-id": string;
  readonly "client-secret"?: string;
  readonly "id-token"?: string;
  readonly "refresh-token": string;
  readonly "idp-certificate-authority"?: string;
  readonly "idp-certificate-authority-data"?: string;
}

const httpsUrl = z.url({ protocol: /^https$/ });
const discoverySchema = z.object({
  token_endpoint: httpsUrl,
  token_endpoint_auth_methods_supported: z.array(z.string()).nullish(),
});
const grantSchema = z.object({
  id_token: z.string().regex(/^[\x21-\x7e]+$/),
  refresh_token: z
    .string()
    .nullish()
    .transform((token) => token || undefined),
});

/** Only the error codes of RFC 6749 are quoted from a refusal, since its other text may repeat a secret. */
const refusalSchema = z.object({
  error: z.enum([
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
  ]),
});

/** Exchanges the refresh token for a new id-token, which the API server will verify. Throws a UsageError. */
export async function refreshAtIssuer(config: OidcConfig, signal: AbortSignal): Promise<z.infer<typeof grantSchema>> {
  const { "idp-issuer-url": issuer, "client-id": id, "client-secret": secret } = config;
  if (!httpsUrl.safeParse(issuer).success) {
    throw new UsageError("The id-token cannot be refreshed. Give idp-issuer-url an https:// address.");
  }
  const failure = (what: string) =>
    new UsageError(`The id-token cannot be refreshed: the OIDC issuer ${new URL(issuer).origin} ${what}.`);
  const field = "idp-certificate-authority";
  const tls = tlsFor({}, { ca: readPem(field, config[`${field}-data`], config[field]) });
  // As in kubectl, the environment's proxy applies to the issuer, and the cluster's proxy-url does not.
  const pools = new Pools(undefined);
  const deadline = childController(signal);
  const timer = setTimeout(() => deadline.abort(), TIMEOUT_MS);
  deadline.signal.addEventListener("abort", () => pools.close());
  const ask = (url: string, post?: Post) =>
    send(new URL(url), { tls, pools, signal: deadline.signal }, post).catch((error: unknown) => {
      if (deadline.signal.aborted) throw failure(`did not answer within ${TIMEOUT_MS / 1000} s`);
      const why = printable(codeOf(error) || messageOf(error));
      throw failure(`cannot be reached (${why}). Check idp-issuer-url and ${field}`);
    });
  try {
    const found = await ask(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
    const discovery = readJson(discoverySchema, found.text);
    if (!discovery) throw failure(`answered ${found.status}, and named no https token endpoint. Check idp-issuer-url`);

    const form = new URLSearchParams({ grant_type: "refresh_token", refresh_token: config["refresh-token"] });
    const takesBasic = discovery.token_endpoint_auth_methods_supported?.includes("client_secret_basic") ?? true;
    const auth = secret && takesBasic ? [id, secret].map(encodeURIComponent).join(":") : undefined;
    if (!auth) form.set("client_id", id);
    if (!auth && secret) form.set("client_secret", secret);
    const { status, text } = await ask(discovery.token_endpoint, { form, auth });
    const grant = readJson(grantSchema, text);
    if (grant) return grant;
    const refusal = readJson(refusalSchema, text)?.error;
    if (!refusal && status !== 200) throw failure(`answered ${status}. Check the issuer's health`);
    if (!refusal) throw failure("gave no id_token. Log in again, with the scope openid");
    throw failure(
      `answered ${refusal}. ${/client/.test(refusal) ? "Check client-id and client-secret" : "Log in again"}`,
    );
  } finally {
    clearTimeout(timer);
    deadline.abort();
  }
}

interface Post {
  readonly form: URLSearchParams;
  readonly auth: string | undefined;
}

/** Follows no redirect, so the secrets reach only the endpoint that the issuer names. */
async function send(url: URL, { tls, pools, signal }: { tls: Tls; pools: Pools; signal: AbortSignal }, post?: Post) {
  const request = https.request(url, {
    ...tls,
    signal,
    agent: pools.agentFor(url.origin),
    method: post ? "POST" : "GET",
    auth: post?.auth,
    headers: { accept: "application/json", ...(post && { "content-type": "application/x-www-form-urlencoded" }) },
  });
  request.on("error", () => {}).end(post?.form.toString());
  const [response] = (await once(request, "response")) as [IncomingMessage];
  let text = "";
  for await (const part of response.setEncoding("utf8")) {
    text += part;
    if (text.length > MAX_REPLY_LENGTH) throw new Error("its reply is too large");
  }
  return { status: response.statusCode, text };
}
