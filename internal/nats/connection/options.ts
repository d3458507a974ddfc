import { z } from "zod";
import { BUS_NAME, DEFAULT_BUS } from "../../../api/subjects.ts";
import { either, listOf, mapping, type OptionsOf, option, rulesOf, text, yesOrNo } from "../../input/option-rules.ts";

/** An empty login counts as unset, since a login usually comes from an environment variable that may be empty. */
const login = z.string("must be text");
const servers = either(Array.isArray, listOf(text).min(1, "must name a server"), text);
const bus = text.regex(BUS_NAME, "must be a lower-case letter, then up to 31 lower-case letters, digits or hyphens");
const domain = text.regex(/^[^\s\p{C}.*>]+$/u, "must be a JetStream domain's name, with no space, dot, * or >");
const inbox = text.regex(/^_INBOX(\.[\w:/%-]+)*$/, "must be _INBOX or a subject under it, such as _INBOX.team-a");

export const TLS_OPTIONS = {
  /** The path of the certificates to trust. */
  caFile: option(text, "file", "the certificates to trust, in PEM", { key: "tlsCa" }),
  /** The path of the client's certificate. */
  certFile: option(text, "file", "the client's certificate, in PEM", { key: "tlsCert" }),
  /** The path of the client's key. */
  keyFile: option(text, "file", "the client's key, in PEM", { key: "tlsKey" }),
};

const tlsFiles: z.ZodType<OptionsOf<typeof TLS_OPTIONS>> = mapping(rulesOf(TLS_OPTIONS));
const tls = either((value) => typeof value === "object", tlsFiles, yesOrNo);

export const NATS_OPTIONS = {
  /** One URL or several, with the scheme `nats`, `tls`, `ws` or `wss`; `nats://127.0.0.1:4222` by default. */
  servers: option(servers, "list URL", "the NATS server, or several of one cluster: nats://, tls://, ws:// or wss://", {
    key: "nats",
    byDefault: "nats://127.0.0.1:4222",
  }),
  /** The prefix of every subject, and in upper case the stream's name; `contractbus` by default. */
  bus: option(bus, "word NAME", "the prefix of every subject, and the stream's name", { byDefault: DEFAULT_BUS }),
  /** The path of a credentials file, or of a JWT alone if that is a bearer JWT or `nkey` is its seed. */
  creds: option(login, "file", "log in with a credentials file, or a bearer JWT's file"),
  /** An nkey seed, or the path of a file that holds one. */
  nkey: option(login, "seedOrFile", "log in with an nkey seed, or a file that holds one"),
  /** The token to log in with. */
  token: option(login, "secret TOKEN", "log in with a token; prefer the variable to the flag"),
  /** The user to log in as. */
  user: option(login, "word NAME", "log in as this user"),
  /** The password of `user`. */
  password: option(login, "secret PASSWORD", "the user's password; prefer the variable to the flag"),
  /** `true` requires TLS. The files are paths of PEM files. */
  tls: option(tls, "toggle", "require TLS, as each of the next four does too", {
    settingRule: yesOrNo,
    parts: TLS_OPTIONS,
  }),
  /** Starts with the TLS handshake, as a server with `handshake_first` expects. It requires TLS too. */
  tlsFirst: option(yesOrNo, "toggle", "start with the TLS handshake, for a server with handshake_first"),
  /** The JetStream domain that holds the stream, where that is not the connected server's own. */
  jsDomain: option(domain, "word NAME", "the JetStream domain that holds the stream, as behind a leaf node"),
  /** Where replies arrive: `_INBOX`, or a prefix under it. */
  inboxPrefix: option(inbox, "word PREFIX", "where replies arrive", { byDefault: "_INBOX" }),
  /** A tenant's secret, which keeps others from guessing the names of its groups. */
  groupKey: option(text, "secret KEY", "a tenant's secret, from which its groups' names are made"),
};

/** How to reach NATS. To log in, give `creds` or `nkey`, a `token` or a `user`, or for an auth callout one of each pair. */
export interface NatsOptions extends OptionsOf<typeof NATS_OPTIONS> {}

export const NATS_RULES = rulesOf(NATS_OPTIONS);
