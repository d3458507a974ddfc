import { z } from "zod";
import { BUS_NAME } from "../../../api/subjects.ts";
import { either, listOf, mapping, type Rules, text, yesOrNo } from "../../input/option-rules.ts";

/** How to reach NATS. To log in, give `creds` or `nkey`, a `token` or a `user`, or for an auth callout one of each pair. */
export interface NatsOptions {
  /** One URL or several, with the scheme `nats`, `tls`, `ws` or `wss`; `nats://127.0.0.1:4222` by default. */
  servers?: string | readonly string[] | undefined;
  /** The prefix of every subject, and in upper case the stream's name; `contractbus` by default. */
  bus?: string | undefined;
  /** The path of a credentials file, or of a JWT alone if that is a bearer JWT or `nkey` is its seed. */
  creds?: string | undefined;
  /** An nkey seed, or the path of a file that holds one. */
  nkey?: string | undefined;
  token?: string | undefined;
  user?: string | undefined;
  password?: string | undefined;
  /** `true` requires TLS. The files are paths of PEM files. */
  tls?: boolean | Partial<Record<"caFile" | "certFile" | "keyFile", string | undefined>> | undefined;
  /** Starts with the TLS handshake, as a server with `handshake_first` expects. It requires TLS too. */
  tlsFirst?: boolean | undefined;
  /** The JetStream domain that holds the stream, where that is not the connected server's own. */
  jsDomain?: string | undefined;
  /** Where replies arrive: `_INBOX`, or a prefix under it. */
  inboxPrefix?: string | undefined;
  /** A tenant's secret, which keeps others from guessing the names of its groups. */
  groupKey?: string | undefined;
}

/** Empty counts as unset, as it does in the variable that a login is usually taken from. */
const login = z.string("must be text");

export const TLS_RULES = { caFile: text, certFile: text, keyFile: text };

export const NATS_RULES = {
  servers: either(Array.isArray, listOf(text).min(1, "must name a server"), text),
  bus: text.regex(BUS_NAME, "must be a lower-case letter, then up to 31 lower-case letters, digits or hyphens"),
  creds: login,
  nkey: login,
  token: login,
  user: login,
  password: login,
  tls: either((value) => typeof value === "object", mapping(TLS_RULES), yesOrNo),
  tlsFirst: yesOrNo,
  jsDomain: text.regex(/^[^\s\p{C}.*>]+$/u, "must be a JetStream domain's name, with no space, dot, * or >"),
  inboxPrefix: text.regex(/^_INBOX(\.[\w:/%-]+)*$/, "must be _INBOX or a subject under it, such as _INBOX.team-a"),
  groupKey: text,
} satisfies Rules<NatsOptions>;
