import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parseDocument } from "yaml";
import { z } from "zod";
import { firstProblem } from "../../api/check.ts";
import { codeOf, UsageError } from "../../api/errors.ts";

/** kubectl writes `null` and `""` for what is not set. */
function unset<Schema extends z.ZodType>(schema: Schema) {
  return z.preprocess((value) => (value === null || value === "" ? undefined : value), schema.optional());
}

/** YAML reads an unquoted `2024` as a number. */
const word = z.union([z.string(), z.number().transform(String)], { error: "expected text" });
const text = unset(word);
const flag = unset(z.union([z.boolean(), z.stringbool()], { error: "expected true or false" }));

const clusterSchema = z.object({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": flag,
  "tls-server-name": text,
  "proxy-url": text,
  extensions: unset(z.array(z.object({ name: text, extension: z.unknown().optional() }))),
});
export type Cluster = z.infer<typeof clusterSchema> & { server: string };

const execSchema = z.object({
  command: word,
  args: unset(z.array(word)),
  env: unset(z.array(z.object({ name: word, value: text }))),
  apiVersion: text,
  installHint: text,
  provideClusterInfo: flag,
});
export type ExecConfig = z.infer<typeof execSchema>;

const userSchema = z.object({
  token: text,
  tokenFile: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  username: text,
  password: text,
  as: text,
  "as-uid": text,
  "as-groups": unset(z.array(word)),
  "as-user-extra": unset(z.record(z.string(), z.array(word))),
  exec: unset(execSchema),
  "auth-provider": unset(z.object({ name: word, config: unset(z.record(z.string(), text)) })),
});
export type User = z.infer<typeof userSchema>;

const fileSchema = z.object({
  "current-context": text,
  clusters: unset(z.array(z.object({ name: word, cluster: unset(clusterSchema) }))),
  users: unset(z.array(z.object({ name: word, user: unset(userSchema) }))),
  contexts: unset(z.array(z.object({ name: word, context: unset(z.object({ cluster: text, user: text })) }))),
});

/** Where a cluster is and who calls it. Paths are absolute. */
export interface Target {
  readonly cluster: Cluster;
  readonly user: User;
}

/** One or more kubeconfig files, merged as kubectl does it: the first to set a name wins. */
export class Kubeconfig {
  readonly #paths: readonly string[];
  readonly #contents: readonly Buffer[];
  readonly #clusters = new Map<string, z.infer<typeof clusterSchema>>();
  readonly #users = new Map<string, User>();
  readonly #contexts = new Map<string, { cluster?: string; user?: string }>();
  #current: string | undefined;

  /** Throws a UsageError, which quotes nothing secret. */
  constructor(paths: readonly string[]) {
    this.#paths = paths.map((path) => resolve(path));
    this.#contents = this.#paths.map((path) => readSetting(path, "the kubeconfig"));
    for (const [index, path] of this.#paths.entries()) this.#merge(path, this.#contents[index] as Buffer);
  }

  /** The files as they are now; this very object if none has changed. */
  reread(): Kubeconfig {
    const same = this.#paths.every((path, index) => this.#contents[index]?.equals(readSetting(path, "the kubeconfig")));
    return same ? this : new Kubeconfig(this.#paths);
  }

  /** Never empty. */
  contextNames(): string[] {
    if (this.#contexts.size > 0) return [...this.#contexts.keys()];
    throw this.#problem("has no contexts. Check that it is the right file; `kubectl config set-context` adds one");
  }

  currentContext(): string {
    if (this.#current !== undefined) return this.#current;
    const [only, ...others] = this.contextNames();
    if (only !== undefined && others.length === 0) return only;
    throw this.#problem(`has no current-context. Choose with --context: ${listed(this.contextNames())}`);
  }

  target(contextName: string): Target {
    const context = this.#contexts.get(contextName);
    const quoted = JSON.stringify(contextName);
    if (!context)
      throw this.#problem(`has no context ${quoted}. Choose with --context: ${listed(this.contextNames())}`);
    const cluster = this.#clusters.get(context.cluster ?? "");
    const user = context.user === undefined ? {} : this.#users.get(context.user);
    if (!cluster || !user) {
      const [kind, name] = cluster ? ["user", context.user] : ["cluster", context.cluster ?? ""];
      throw this.#problem(
        `lacks the ${kind} ${JSON.stringify(name)} of context ${quoted}. Add it, or mend the context`,
      );
    }
    const server = serverUrl(cluster.server ?? "");
    if (server === undefined) {
      throw this.#problem(`gives context ${quoted} no usable server. Set it to a URL such as https://HOST:6443`);
    }
    return { cluster: { ...cluster, server }, user };
  }

  #merge(path: string, content: Buffer): void {
    const file = parseFile(path, content);
    const beside = (name: string | undefined) => name && resolve(dirname(path), name);
    this.#current ??= file["current-context"];
    for (const { name, context = {} } of file.contexts ?? []) keepFirst(this.#contexts, name, context);
    for (const { name, cluster = {} } of file.clusters ?? []) {
      cluster["certificate-authority"] = beside(cluster["certificate-authority"]);
      keepFirst(this.#clusters, name, cluster);
    }
    for (const { name, user = {} } of file.users ?? []) {
      for (const key of ["tokenFile", "client-certificate", "client-key"] as const) user[key] = beside(user[key]);
      if (user.exec && /[\\/]/.test(user.exec.command)) user.exec.command = resolve(dirname(path), user.exec.command);
      keepFirst(this.#users, name, user);
    }
  }

  #problem(what: string): UsageError {
    return new UsageError(`The kubeconfig ${listed(this.#paths)} ${what}.`);
  }
}

const FILE_PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: "it does not exist. Check the path",
  EACCES: "permission is denied. Let this user read it",
  EISDIR: "it is a directory. Name the file itself",
};

/** Reads a small file that a setting names. */
export function readSetting(path: string, what: string): Buffer {
  // A document pasted in place of its path must not be echoed.
  if (/[\r\n]/.test(path) || path.length > 1024) throw new UsageError(`Give the path of ${what}, not its content.`);
  try {
    return readFileSync(path);
  } catch (error) {
    const code = codeOf(error);
    throw new UsageError(`Cannot read ${what} ${JSON.stringify(path)}: ${FILE_PROBLEMS[code] ?? code}.`);
  }
}

/** PowerShell's `>` writes UTF-16. The decoder drops any byte order mark. */
export function decodeText(content: Buffer): string {
  const mark = content.length < 2 ? 0 : content.readUInt16BE(0);
  return new TextDecoder(mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8").decode(content);
}

function parseFile(path: string, content: Buffer): z.infer<typeof fileSchema> {
  const refuse = (why: string) =>
    new UsageError(`${JSON.stringify(path)} is not a valid kubeconfig: ${why}. Mend it, or export it again.`);
  const document = parseDocument(decodeText(content).replace(/\r\n?/g, "\n"), { merge: true });
  // The parser's own messages quote the line, which may hold a token.
  const [error] = document.errors;
  if (error) {
    const fault = error.code.toLowerCase().replaceAll("_", " ");
    throw refuse(`it is neither YAML nor JSON at line ${error.linePos?.[0].line} (${fault})`);
  }
  let value: unknown;
  try {
    value = document.toJS();
  } catch {
    throw refuse("a YAML alias cannot be resolved");
  }
  const file = fileSchema.safeParse(value ?? {});
  if (!file.success) throw refuse(firstProblem(file.error));
  return file.data;
}

/** Without a trailing slash, a user or a query. As for kubectl, the scheme may be left out. */
function serverUrl(server: string): string | undefined {
  const whole = server.includes("://") ? server.trim() : `https://${server.trim()}`;
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  if (url?.protocol !== "https:" && url?.protocol !== "http:") return undefined;
  return url.origin + url.pathname.replace(/\/+$/, "");
}

function keepFirst<Value>(map: Map<string, Value>, name: string, value: Value): void {
  if (!map.has(name)) map.set(name, value);
}

function listed(names: readonly string[]): string {
  const shown = names.slice(0, 10).map((name) => JSON.stringify(name));
  return shown.join(", ") + (names.length > shown.length ? ` and ${names.length - shown.length} more` : "");
}
