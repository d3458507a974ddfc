// @kubernetes/client-node 1.x cannot do this: its refresh fails on every issuer URL, and ignores the secret and the CA.
import { chmodSync, chownSync, readFileSync, realpathSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { isScalar, parseDocument, visit } from "yaml";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { codeOf, messageOf } from "../../../api/errors.ts";
import { type Authenticator, EXPIRY_MARGIN_MS, REREAD_MS } from "./authenticator.ts";
import type { User } from "./kubeconfig-file.ts";
import { type OidcConfig, refreshAtIssuer } from "./oidc-issuer.ts";

const SAVE_REMEDY = "let the bus write the kubeconfig and its folder, and remove any old .lock file there";

export type OidcTokens = { "id-token"?: string; readonly "refresh-token": string };
type SaveTokens = (spent: string, tokens: OidcTokens) => void;

/** Returns the settings of a user's oidc provider, if the provider is in use and has all that a refresh needs. */
export function refreshableOidc({ "auth-provider": provider, token, tokenFile }: User): OidcConfig | undefined {
  if (provider?.name !== "oidc" || token || tokenFile) return undefined;
  const { "idp-issuer-url": issuer, "client-id": client, "refresh-token": refresh } = provider.config ?? {};
  if (!issuer || !client || !refresh) return undefined;
  return { ...provider.config, "idp-issuer-url": issuer, "client-id": client, "refresh-token": refresh };
}

/** One login at one issuer. It refreshes for one caller at a time, since an issuer may end it if a token is used twice. */
interface Session {
  readonly issuer: string;
  /** The refresh tokens that a kubeconfig may still hold for it. The first is the one that it began with. */
  known: readonly string[];
  tokens: OidcTokens;
  queue: Promise<unknown>;
}

/** Every user, kubeconfig and bus of this process that holds the same login shares its session. */
const sessions: Session[] = [];

function sessionOf(stored: OidcConfig): Session {
  const { "idp-issuer-url": issuer, "refresh-token": token, "id-token": idToken } = stored;
  const found = sessions.find((session) => session.issuer === issuer && session.known.includes(token));
  const session: Session = found ?? {
    issuer,
    known: [token],
    tokens: { "refresh-token": token },
    queue: Promise.resolve(),
  };
  if (!found) sessions.push(session);
  // kubectl may have stored a newer id-token.
  if (expiryOf(idToken) > expiryOf(session.tokens["id-token"])) session.tokens["id-token"] = idToken;
  return session;
}

/** Keeps the id-token fresh. A save that fails is tried again at each call, until the kubeconfig holds the new tokens. */
export function oidcAuthenticator(stored: OidcConfig, save: SaveTokens): Authenticator {
  const [session, held] = [sessionOf(stored), stored["refresh-token"]];
  let failedSaves = 0;
  const issue: Authenticator = async (signal, warn) => {
    if (Date.now() >= expiryOf(session.tokens["id-token"]) - EXPIRY_MARGIN_MS) {
      const spent = session.tokens["refresh-token"];
      const { id_token, refresh_token = spent } = await refreshAtIssuer({ ...stored, ...session.tokens }, signal);
      session.tokens = { "id-token": id_token, "refresh-token": refresh_token };
      session.known = [session.known[0] ?? held, held, spent, refresh_token];
    }
    try {
      if (session.tokens["refresh-token"] !== held) save(held, session.tokens);
    } catch (error) {
      const problem = `the OIDC issuer replaced the refresh-token, and the new one cannot be saved (${codeOf(error) || messageOf(error)})`;
      if (failedSaves++ === 0) warn(`${problem}, so a restart may need a new login; ${SAVE_REMEDY}`);
    }
    return { token: session.tokens["id-token"]?.trim(), renewAt: Date.now() + REREAD_MS };
  };
  return (signal, warn) => {
    const issued = session.queue.then(() => issue(signal, warn));
    session.queue = issued.catch(() => {});
    return issued;
  };
}

/** A token whose expiry cannot be read counts as expired. */
function expiryOf(jwt = ""): number {
  const payload = Buffer.from(jwt.split(".")[1] ?? "", "base64url").toString();
  return (readJson(z.object({ exp: z.number() }), payload)?.exp ?? 0) * 1000;
}

/**
 * Stores the tokens beside each use of the refresh token `spent`, and leaves every other byte of the file as it is.
 * It takes kubectl's lock file. The file is replaced whole or not at all, and keeps its owner, mode and symbolic links.
 */
export function saveTokensInFile(path: string, spent: string, tokens: OidcTokens): void {
  writeFileSync(`${path}.lock`, "", { flag: "wx" });
  try {
    // Replacing a file needs no right to write it, so the flag asks for that right.
    const content = readFileSync(path, { flag: "r+" });
    let text = content.toString();
    const edits: { start: number; end: number; value: string }[] = [];
    visit(parseDocument(text, { uniqueKeys: false, logLevel: "error" }), {
      Map(_, map) {
        if (map.get("refresh-token") !== spent) return;
        for (const [key, value] of Object.entries(tokens)) {
          const node = map.get(key, true);
          if (!isScalar(node) || !node.range) continue;
          const [start, end] = node.range;
          // An empty value may touch its colon or its comment, and a block scalar includes its last line break.
          const [before, after] = start === end ? [" ", " "] : ["", text[end - 1] === "\n" ? "\n" : ""];
          edits.push({ start, end, value: before + JSON.stringify(value) + after });
        }
      },
    });
    if (!Buffer.from(text).equals(content)) throw new Error("the file is not UTF-8");
    for (const { start, end, value } of edits.sort((a, b) => b.start - a.start)) {
      text = text.slice(0, start) + value + text.slice(end);
    }
    if (edits.length > 0) replaceFile(realpathSync(path), text);
  } finally {
    rmSync(`${path}.lock`, { force: true });
  }
}

/** `atomically` and `write-file-atomic` would do this, but they add signal handlers to the program that embeds the bus. */
function replaceFile(path: string, text: string): void {
  const { mode, uid, gid } = statSync(path);
  const copy = `${path}.${crypto.randomUUID()}`;
  try {
    writeFileSync(copy, text, { flag: "wx", mode: 0o600, flush: true });
    chownSync(copy, uid, gid);
    chmodSync(copy, mode);
    renameSync(copy, path);
  } finally {
    rmSync(copy, { force: true });
  }
}
