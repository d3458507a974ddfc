// Logins and TLS files. They are read again for each attempt to connect, so that a renewed file takes effect.
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext, type SecureContext } from "node:tls";
import { type Authenticator, nkeyAuthenticator, nkeys } from "@nats-io/transport-node";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { codeOf, orUndefined, UsageError } from "../../../api/errors.ts";
import type { NatsOptions } from "./options.ts";
import type { NatsServer } from "./server-urls.ts";

/** Matches a file's whole text, PEM on one line or in Base64, an nkey seed or a JWT. */
const LOOKS_SECRET = /\n|-----BEGIN|LS0tLS1|\bS[A-Z2-7]{40}|\beyJ[\w-]{10}/;
const USER_SEED = /\bSU[A-Z2-7]{56}\b/;
/** The last part is an Ed25519 signature. Its fixed length tells a whole JWT from a JWT that is half written. */
const JWT = /\beyJ[\w-]+\.([\w-]+)\.[\w-]{86}/;
const CERTIFICATE = /-----BEGIN (?:TRUSTED |X509 )?CERTIFICATE-----[^-]*(?:-----END [^-]*-----)?/g;

const jwtPayload = z.object({
  exp: z.number().optional(),
  nats: z.object({ bearer_token: z.boolean().optional() }).optional(),
  // Version 1 of the JWT format has this field at the top level.
  bearer_token: z.boolean().optional(),
});

export interface Login {
  readonly authenticator: Authenticator;
  /** When the login's JWT expires. Undefined without a JWT, or for a JWT that never expires. */
  readonly expires?: Date | undefined;
}

/** Reads a key (`creds` or `nkey`), a secret (`token`, or `user` and `password`), or both. Throws a UsageError. */
export function readLogin(options: NatsOptions, server: NatsServer): Login {
  const secret = secretOf(options, server);
  const { jwt, expires, seed } = readKey(options);
  const authenticator: Authenticator = (nonce) => {
    const proof = seed ? nkeyAuthenticator(seed)(nonce) : undefined;
    return { ...secret, jwt, ...proof } as ReturnType<Authenticator>;
  };
  return { authenticator, expires };
}

/** Whether the options replace a part of the login in the server's URL. */
export function overridesUrl({ token, user, password }: NatsOptions, { login }: NatsServer): boolean {
  return login !== undefined && Boolean(token || user || (password && login.password));
}

function secretOf(options: NatsOptions, { login }: NatsServer): Record<string, string | undefined> {
  const namesUser = Boolean(login?.password || options.password);
  const token = options.token || (namesUser ? undefined : login?.name);
  const user = options.user || (namesUser ? login?.name : undefined);
  const pass = options.password || login?.password || undefined;
  if (token && user) throw new UsageError("give NATS a token or a user, not token and user");
  if (pass && !user) throw new UsageError("a NATS password needs a user");
  return { auth_token: token, user, pass };
}

function readKey({ creds, nkey }: NatsOptions): { jwt?: string; expires?: Date; seed?: Uint8Array } {
  if (!creds) return nkey ? { seed: readSeed(nkey) } : {};
  const text = readText(creds, "NATS credentials");
  const [jwt, encoded = ""] = JWT.exec(text) ?? [];
  const payload = readJson(jwtPayload, Buffer.from(encoded, "base64url").toString());
  const ownSeed = seedIn(text);
  if (ownSeed && nkey) throw new UsageError("the NATS credentials file has a seed of its own: give creds or nkey");
  const seed = nkey ? readSeed(nkey) : ownSeed;
  if (!payload || !(seed || payload.nats?.bearer_token || payload.bearer_token)) {
    throw new UsageError(
      `the NATS credentials file must hold a user JWT and an nkey seed, or a bearer JWT: ${shown(creds)} has no whole ` +
        (payload ? "seed" : "JWT"),
    );
  }
  return { jwt, seed, expires: payload.exp ? new Date(payload.exp * 1_000) : undefined };
}

function readSeed(nkey: string): Uint8Array {
  const seed = seedIn(/^S[A-Z2-7]{20,}$/.test(nkey.trim()) ? nkey : readText(nkey, "NATS nkey", "that file"));
  if (!seed) throw new UsageError("the NATS nkey must be a user seed (SU...), or a file that holds one");
  return seed;
}

/** Undefined unless the text has a user's seed whose checksum is right. */
function seedIn(text: string): Uint8Array | undefined {
  return orUndefined(() => nkeys.fromSeed(Buffer.from(USER_SEED.exec(text)?.[0] ?? "")).getSeed());
}

/** Returns undefined if no file is named, so that Node's own authorities are trusted. Throws a UsageError. */
export function readTlsFiles({ tls }: NatsOptions, server = "NATS"): SecureContext | undefined {
  if (typeof tls !== "object") return undefined;
  const { caFile, certFile, keyFile } = tls;
  if ((certFile === undefined) !== (keyFile === undefined)) {
    throw new UsageError(`a ${server} client certificate and its key must be given together`);
  }
  const [ca, cert, key] = [caFile, certFile, keyFile].map((path) => path && readPem(path, server));
  if (caFile && !ca?.match(CERTIFICATE))
    throw new UsageError(`the ${server} CA file ${shown(caFile)} has no certificate`);
  try {
    // Like Go, this trusts an intermediate authority that is given without its root.
    return createSecureContext({ ca, cert, key, allowPartialTrustChain: true });
  } catch (error) {
    throw new UsageError(
      `the ${server} client certificate and key cannot be used (${codeOf(error)}): they must be a pair, whole and not encrypted`,
    );
  }
}

/** Node would skip a broken certificate in silence, and then blame the server's certificate. */
function readPem(path: string, server: string): string {
  const text = readText(path, `${server} TLS`);
  if (!text.includes("-----BEGIN ")) throw new UsageError(`the ${server} TLS file ${shown(path)} is not in PEM format`);
  try {
    for (const [pem] of text.matchAll(CERTIFICATE)) void new X509Certificate(pem);
  } catch {
    throw new UsageError(`the ${server} TLS file ${shown(path)} has a certificate that is cut short or damaged`);
  }
  return text;
}

function readText(path: string, kind: string, name = shown(path)): string {
  let text: string;
  try {
    text = readFileSync(path, "utf8");
  } catch (error) {
    throw new UsageError(`cannot read ${name} for the ${kind} (${codeOf(error)}): check its path and permissions`);
  }
  if (text.trim() === "") throw new UsageError(`cannot use ${name} for the ${kind}: it is empty`);
  return text;
}

/** People put a secret itself where its path belongs, so only what looks like a path is repeated. */
function shown(path: string): string {
  return LOOKS_SECRET.test(path) ? "that file" : JSON.stringify(path);
}
