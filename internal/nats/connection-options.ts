/** How to reach NATS. Give at most one way to log in. */
export interface NatsOptions {
  /** One URL or several; `nats://127.0.0.1:4222` by default. */
  servers?: string | readonly string[];
  /** The prefix of every subject, and in upper case the stream's name; `contractbus` by default. */
  bus?: string;
  /** The path of a credentials file. */
  creds?: string;
  /** An nkey seed, or the path of a file that holds one. */
  nkey?: string;
  token?: string;
  user?: string;
  password?: string;
  /** `true` requires TLS. The files are paths of PEM files. */
  tls?: boolean | { caFile?: string; certFile?: string; keyFile?: string };
  /** Where replies arrive: `_INBOX`, or a prefix under it. */
  inboxPrefix?: string;
  /** A tenant's secret, which keeps others from guessing the names of its groups. */
  groupKey?: string;
}
