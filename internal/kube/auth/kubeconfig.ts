import { statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { unescape as percentDecoded } from "node:querystring";
import { UsageError } from "../../../api/errors.ts";
import { type ClusterEntry, hasCredentials, parseKubeconfig, type User } from "./kubeconfig-file.ts";
import { fileWarnings, targetWarnings } from "./kubeconfig-warnings.ts";
import { readSetting } from "./setting-files.ts";

export type Cluster = ClusterEntry & { server: string };

/** Where a cluster is and who calls it. Paths are absolute. */
export interface Target {
  readonly cluster: Cluster;
  readonly user: User;
  /** Each names something in the kubeconfig that has no effect. */
  readonly warnings: readonly string[];
}

/** One or more kubeconfig files, merged as kubectl does it: the first to set a name wins. */
export class Kubeconfig {
  readonly #paths: readonly string[];
  readonly #contents: readonly Buffer[];
  readonly #clusters = new Map<string, ClusterEntry>();
  readonly #users = new Map<string, User>();
  readonly #contexts = new Map<string, { cluster?: string; user?: string }>();
  readonly #warnings: string[] = [];
  #current: string | undefined;

  /** Throws a UsageError, which quotes nothing secret. */
  constructor(paths: readonly string[]) {
    this.#paths = paths.map((path) => resolve(path));
    this.#contents = this.#paths.map((path) => readSetting(path, "the kubeconfig"));
    for (const [index, path] of this.#paths.entries()) this.#merge(path, this.#contents[index] as Buffer);
  }

  get isEmpty(): boolean {
    return this.#clusters.size === 0 && this.#contexts.size === 0;
  }

  /** The files as they are now; this very object if none has changed, or if one is a pipe, which is read only once. */
  reread(): Kubeconfig {
    if (this.#paths.some(isStream)) return this;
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
    const lacks = (kind: string, name = "") =>
      this.#problem(`lacks the ${kind} ${JSON.stringify(name)} of context ${quoted}. Add it, or mend the context`);
    const cluster = this.#clusters.get(context.cluster ?? "");
    if (!cluster) throw lacks("cluster", context.cluster);
    const user = this.#users.get(context.user ?? "");
    const url = serverUrl(cluster, user ?? {});
    if (!url) {
      throw this.#problem(`gives context ${quoted} no usable server. Set it to a URL such as https://HOST:6443`);
    }
    if (!user && context.user !== undefined && url.protocol === "https:") throw lacks("user", context.user);
    const server = url.origin + url.pathname.replace(/\/+$/, "");
    const target = { cluster: { ...cluster, server }, user: withLoginOf(url, user ?? {}) };
    return { ...target, warnings: [...this.#warnings, ...targetWarnings(target.cluster, target.user)] };
  }

  #merge(path: string, content: Buffer): void {
    const file = parseKubeconfig(path, content);
    const beside = (name: string | undefined) => name && resolve(dirname(path), name);
    this.#warnings.push(...fileWarnings(path, file));
    this.#current ??= file["current-context"];
    for (const { name = "", context = {} } of file.contexts) if (name) keepFirst(this.#contexts, name, context);
    for (const { name = "", cluster = {} } of file.clusters) {
      cluster["certificate-authority"] = beside(cluster["certificate-authority"]);
      keepFirst(this.#clusters, name, cluster);
    }
    for (const { name = "", user = {} } of file.users) {
      for (const key of ["tokenFile", "client-certificate", "client-key"] as const) user[key] = beside(user[key]);
      if (user.exec?.command?.match(/[\\/]/)) user.exec.command = beside(user.exec.command);
      keepFirst(this.#users, name, user);
    }
  }

  #problem(what: string): UsageError {
    return new UsageError(`The kubeconfig ${listed(this.#paths)} ${what}.`);
  }
}

function isStream(path: string): boolean {
  try {
    return !statSync(path).isFile();
  } catch {
    return false;
  }
}

/** kubectl takes a server with no scheme for plain HTTP. That could use no credentials, so with any it is HTTPS here. */
function serverUrl(cluster: ClusterEntry, user: User): URL | undefined {
  const server = cluster.server?.trim() ?? "";
  const trust = ["certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify"] as const;
  const scheme = trust.some((key) => cluster[key]) || hasCredentials(user) ? "https" : "http";
  const whole = server.includes("://") ? server : `${scheme}://${server}`;
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  return url?.protocol === "https:" || url?.protocol === "http:" ? url : undefined;
}

/** A name and password in the server's URL serve a user who has no credentials. */
function withLoginOf({ username, password }: URL, user: User): User {
  if (!username || hasCredentials(user)) return user;
  return { ...user, username: percentDecoded(username), password: percentDecoded(password) };
}

function keepFirst<Value>(map: Map<string, Value>, name: string, value: Value): void {
  if (!map.has(name)) map.set(name, value);
}

function listed(names: readonly string[]): string {
  const shown = names.slice(0, 10).map((name) => JSON.stringify(name));
  return shown.join(", ") + (names.length > shown.length ? ` and ${names.length - shown.length} more` : "");
}
