import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { codeOf, UsageError } from "../../../api/errors.ts";
import { type BoundedOptions, boundedRequest, type HttpError } from "../../input/bounded-request.ts";
import { printable } from "../failures.ts";
import { Pools } from "../http/pools.ts";
import { readPem, tlsFor } from "./trust.ts";

const LIMITS = { timeoutMs: 10_000, maxBytes: 1024 * 1024 };
const FORM_HEADERS = { accept: "application/json", "content-type": "application/x-www-form-urlencoded" };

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
  // No redirect is followed, so the secrets reach only the endpoint that the issuer names.
  const ask = (url: string, post?: Partial<BoundedOptions>) =>
    boundedRequest(url, { ...tls, ...LIMITS, ...post, signal, agent: pools.agentFor(new URL(url).origin) }).catch(
      (error: HttpError) => {
        if (error.failure === "timeout") throw failure(`did not answer within ${LIMITS.timeoutMs / 1000} s`);
        const why =
          error.failure === "too-large" ? "its reply is too large" : printable(codeOf(error.cause) || error.message);
        throw failure(`cannot be reached (${why}). Check idp-issuer-url and ${field}`);
      },
    );
  try {
    const [found, page] = await ask(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
    const discovery = readJson(discoverySchema, page);
    if (!discovery) throw failure(`answered ${found}, and named no https token endpoint. Check idp-issuer-url`);

    const form = new URLSearchParams({ grant_type: "refresh_token", refresh_token: config["refresh-token"] });
    const takesBasic = discovery.token_endpoint_auth_methods_supported?.includes("client_secret_basic") ?? true;
    const auth = secret && takesBasic ? [id, secret].map(encodeURIComponent).join(":") : undefined;
    if (!auth) form.set("client_id", id);
    if (!auth && secret) form.set("client_secret", secret);
    const post = { method: "POST", headers: FORM_HEADERS, auth, body: form.toString() };
    const [status, text] = await ask(discovery.token_endpoint, post);
    const grant = readJson(grantSchema, text);
    if (grant) return grant;
    const refusal = readJson(refusalSchema, text)?.error;
    if (!refusal && status !== 200) throw failure(`answered ${status}. Check the issuer's health`);
    if (!refusal) throw failure("gave no id_token. Log in again, with the scope openid");
    throw failure(
      `answered ${refusal}. ${/client/.test(refusal) ? "Check client-id and client-secret" : "Log in again"}`,
    );
  } finally {
    pools.close();
  }
}
