// @kubernetes/client-node 1.x cannot do this: its refresh fails on every issuer URL, and ignores the secret and the CA.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { isScalar, parseDocument, visit } from "yaml";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { codeOf, messageOf } from "../../../api/errors.ts";
import { type Authenticator, EXPIRY_MARGIN_MS, REREAD_MS } from "./authenticator.ts";
import type { User } from "./kubeconfig-file.ts";
import { type OidcConfig, refreshAtIssuer } from "./oidc-issuer.ts";

export type OidcTokens = Pick<OidcConfig, "id-token" | "refresh-token">;
type SaveTokens = (spent: string, tokens: OidcTokens) => void;

/** Returns the settings of a user's oidc provider, if the provider is in use and has all that a refresh needs. */
export function refreshableOidc({ "auth-provider": provider, token, tokenFile }: User): OidcConfig | undefined {
  if (provider?.name !== "oidc" || token || tokenFile) return undefined;
  const { "idp-issuer-url": issuer, "client-id": client, "refresh-token": refresh } = provider.config ?? {};
  if (!issuer || !client || !refresh) return undefined;
  return { ...provider.config, "idp-issuer-url": issuer, "client-id": client, "refresh-token": refresh };
}

/**
 * Keeps the id-token of one kubeconfig user fresh. All contexts of that user share this object, and it refreshes for one
 * of them at a time, because an issuer may end the session when a refresh token is used twice.
 */
export class OidcSession {
  /** What the last refresh gave, and what the kubeconfig held at that time. */
  #last: { readonly stored: OidcTokens; readonly fresh: OidcTokens } | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  authenticator(stored: OidcConfig, save: SaveTokens): Authenticator {
    return async (signal, warn) => {
      const token = this.#queue.then(() => this.#idToken(stored, save, signal, warn));
      this.#queue = token.catch(() => {});
      return { token: await token, renewAt: Date.now() + REREAD_MS };
    };
  }

  async #idToken(stored: OidcConfig, save: SaveTokens, ...[signal, warn]: Parameters<Authenticator>): Promise<string> {
    const { "id-token": held = "", "refresh-token": spent } = this.#newest(stored);
    if (Date.now() < expiryOf(held) - EXPIRY_MARGIN_MS) return held.trim();
    const { id_token, refresh_token = spent } = await refreshAtIssuer({ ...stored, "refresh-token": spent }, signal);
    const fresh = { "id-token": id_token, "refresh-token": refresh_token };
    this.#last = { stored, fresh };
    try {
      if (refresh_token !== spent) save(stored["refresh-token"], fresh);
    } catch (error) {
      warn(
        `the OIDC issuer replaced the refresh-token, and the new one cannot be saved (${codeOf(error) || messageOf(error)}), ` +
          "so a restart may need a new login; let the bus write the kubeconfig and its folder, or use an exec plugin",
      );
    }
    return id_token;
  }

  /** A token in the kubeconfig that this session has not seen comes from kubectl or a new login, and so is the newer. */
  #newest(stored: OidcTokens): OidcTokens {
    const last = this.#last;
    const isKnown = (key: keyof OidcTokens) => stored[key] === last?.stored[key] || stored[key] === last?.fresh[key];
    return last && isKnown("id-token") && isKnown("refresh-token") ? last.fresh : stored;
  }
}

/** A token whose expiry cannot be read counts as expired. */
function expiryOf(jwt: string): number {
  const payload = Buffer.from(jwt.split(".")[1] ?? "", "base64url").toString();
  return (readJson(z.object({ exp: z.number() }), payload)?.exp ?? 0) * 1000;
}

/**
 * Stores the tokens beside each use of the refresh token `spent`, and leaves every other byte of the file as it is.
 * Like kubectl, it takes the lock file and writes in place, which keeps the file's owner, mode and links.
 */
export function saveTokensInFile(path: string, spent: string, tokens: OidcTokens): void {
  writeFileSync(`${path}.lock`, "", { flag: "wx" });
  try {
    const content = readFileSync(path);
    let text = content.toString();
    const edits: { start: number; end: number; value: string }[] = [];
    visit(parseDocument(text, { uniqueKeys: false, logLevel: "error" }), {
      Map(_, map) {
        if (map.get("refresh-token") !== spent) return;
        for (const [key, value] of Object.entries(tokens)) {
          const node = map.get(key, true);
          if (!isScalar(node) || !node.range) continue;
          const [start, end] = node.range;
          // An empty value has no space before it, and a block scalar includes its last line break.
          const [before, after] = [start === end ? " " : "", text[end - 1] === "\n" ? "\n" : ""];
          edits.push({ start, end, value: before + JSON.stringify(value) + after });
        }
      },
    });
    if (!Buffer.from(text).equals(content)) throw new Error("the file is not UTF-8");
    if (edits.length === 0) throw new Error("the file no longer holds the old one");
    for (const { start, end, value } of edits.sort((a, b) => b.start - a.start)) {
      text = text.slice(0, start) + value + text.slice(end);
    }
    writeFileSync(path, text);
  } finally {
    rmSync(`${path}.lock`, { force: true });
  }
}
