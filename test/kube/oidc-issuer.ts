import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { closedAfter, freePort } from "../support/index.ts";
import { selfSigned } from "./certificates.ts";

const base64url = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64url");

/** An OIDC issuer with one client and one user. If it rotates refresh tokens, each works only once. */
export class OidcIssuer {
  readonly certificate = selfSigned("issuer");
  /** Each request to the token endpoint. */
  readonly grants: Record<string, string | undefined>[] = [];
  readonly idTokens: string[] = [];
  refreshToken = "secret-refresh-0";
  rotates = true;
  lifetimeSeconds = 3600;
  authMethods: string[] | undefined;
  /** Answers in the token endpoint's place. */
  script: ((response: ServerResponse) => void) | undefined;
  readonly #keys = generateKeyPairSync("ec", { namedCurve: "P-256" });
  readonly #server = createServer(this.certificate, (request, response) => void this.#handle(request, response));

  static async start(): Promise<OidcIssuer> {
    const issuer = closedAfter(new OidcIssuer());
    // The bus remembers a login by its issuer, so no two issuers may have the same port.
    await once(issuer.#server.listen(await freePort(), "127.0.0.1"), "listening");
    return issuer;
  }

  get url(): string {
    return `https://127.0.0.1:${(this.#server.address() as AddressInfo).port}/realm`;
  }

  /** A kubeconfig user whose id-token has expired. */
  user(overrides: object = {}) {
    const config = {
      "idp-issuer-url": this.url,
      "idp-certificate-authority-data": Buffer.from(this.certificate.cert).toString("base64"),
      "client-id": "bus",
      "client-secret": "secret-of:client",
      "id-token": this.idToken(-60),
      "refresh-token": this.refreshToken,
      ...overrides,
    };
    return { "auth-provider": { name: "oidc", config } };
  }

  idToken(lifetimeSeconds: number): string {
    const exp = Math.floor(Date.now() / 1000) + lifetimeSeconds;
    const claims = { iss: this.url, aud: "bus", sub: "ada", groups: ["system:masters"], exp, jti: randomUUID() };
    const signed = `${base64url({ alg: "ES256" })}.${base64url(claims)}`;
    const signature = sign("sha256", Buffer.from(signed), { key: this.#keys.privateKey, dsaEncoding: "ieee-p1363" });
    return `${signed}.${signature.toString("base64url")}`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #handle(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const reply = (status: number, body: object) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    if (request.url === "/realm/.well-known/openid-configuration") {
      const endpoints = { issuer: this.url, token_endpoint: `${this.url}/token`, jwks_uri: `${this.url}/keys` };
      return reply(200, { ...endpoints, token_endpoint_auth_methods_supported: this.authMethods });
    }
    if (request.url === "/realm/keys") return reply(200, { keys: [this.#keys.publicKey.export({ format: "jwk" })] });
    if (request.url !== "/realm/token") return reply(404, {});
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    const basic = request.headers.authorization;
    this.grants.push({ ...form, basic: basic && atob(basic.replace("Basic ", "")) });
    if (this.script) return this.script(response);
    if (form.refresh_token !== this.refreshToken) {
      return reply(400, { error: "invalid_grant", error_description: `${form.refresh_token} is spent` });
    }
    this.idTokens.push(this.idToken(this.lifetimeSeconds));
    if (this.rotates) this.refreshToken = `secret-refresh-${this.idTokens.length}`;
    return reply(200, { id_token: this.idTokens.at(-1), refresh_token: this.rotates ? this.refreshToken : undefined });
  }
}
