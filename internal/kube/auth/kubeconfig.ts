import { statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { unescape as percentDecoded } from "node:querystring";
import { orUndefined, UsageError } from "../../../api/errors.ts";
import type { KubeConfigObject } from "../../input/kubeconfig-option.ts";
import type { Authenticator } from "./authenticator.ts";
import { type ClusterEntry, hasCredentials, parseKubeconfig, type User } from "./kubeconfig-file.ts";
import { contentOf, objectAuthenticator, saveTokensInObject } from "./kubeconfig-object.ts";
import { fileWarnings, targetWarnings } from "./kubeconfig-warnings.ts";
import { oidcAuthenticator, refreshableOidc, saveTokensInFile } from "./oidc.ts";
import { readSetting } from "./setting-files.ts";

/** Says where a cluster is and which user calls it. File paths in it are absolute. */
export interface Target {
  readonly cluster: ClusterEntry & { server: string };
  readonly user: User;
  /** Gives the credentials in place of those that `user` stores. */
  readonly authenticator?: Authenticator;
  /** Each warning names something in the kubeconfig that has no effect. */
  readonly warnings: readonly string[];
}

/** Stands where a file's path would, in messages about a KubeConfig object. */
const OBJECT_NAME = "KubeConfig object";

/** A caller's KubeConfig object, or kubeconfig files merged as kubectl merges them: the first to set a name wins. */
export class Kubeconfig {
  readonly #object: KubeConfigObject | undefined;
  readonly #paths: readonly string[];
  readonly #contents: readonly Buffer[];
  readonly #clusters = new Map<string, ClusterEntry>();
  readonly #users = new Map<string, User>();
  readonly #pathsByUser = new Map<string, string>();
  readonly #contexts = new Map<string, { cluster?: string; user?: string }>();
  readonly #warnings: string[] = [];
  #current: string | undefined;

  /** Throws a UsageError, which quotes nothing secret. */
  constructor(origin: readonly string[] | KubeConfigObject) {
    this.#object = "getContexts" in origin ? origin : undefined;
    this.#paths = "getContexts" in origin ? [OBJECT_NAME] : origin.map((path) => resolve(path));
    this.#contents = this.#paths.map((path) => this.#read(path));
    for (const [index, path] of this.#paths.entries()) this.#merge(path, this.#contents[index] as Buffer);
  }

  get isEmpty(): boolean {
    return this.#clusters.size === 0 && this.#contexts.size === 0;
  }

  /** Reads the kubeconfig again. Returns `this` if nothing has changed, or if a file is a pipe and so cannot be read twice. */
  reread(): Kubeconfig {
    if (!this.#object && this.#paths.some(isStream)) return this;
    const same = this.#paths.every((path, index) => this.#contents[index]?.equals(this.#read(path)));
    return same ? this : new Kubeconfig(this.#object ?? this.#paths);
  }

  /** Throws if there are no contexts. */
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
    const warnings = [...this.#warnings, ...targetWarnings(target.cluster, target.user)];
    return { ...target, warnings, authenticator: this.#authenticator(contextName, context.user ?? "", target.user) };
  }

  #authenticator(contextName: string, userName: string, user: User): Authenticator | undefined {
    const object = this.#object;
    const oidc = refreshableOidc(user);
    if (oidc) {
      const path = this.#pathsByUser.get(userName) ?? "";
      return oidcAuthenticator(oidc, (...change) =>
        object ? saveTokensInObject(object, ...change) : saveTokensInFile(path, ...change),
      );
    }
    const provider = user["auth-provider"];
    const isHandledHere = provider ? provider.name === "oidc" : user.exec || user.tokenFile;
    return object && !isHandledHere ? objectAuthenticator(object, contextName, provider?.name) : undefined;
  }

  #read(path: string): Buffer {
    return this.#object ? contentOf(this.#object) : readSetting(path, "the kubeconfig");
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
      keepFirst(this.#pathsByUser, name, path);
    }
  }

  #problem(what: string): UsageError {
    return new UsageError(`The kubeconfig ${listed(this.#paths)} ${what}.`);
  }
}

function isStream(path: string): boolean {
  return orUndefined(() => statSync(path).isFile()) === false;
}

/** A server with no scheme gets HTTPS if there are credentials or TLS settings, since plain HTTP could use neither. */
function serverUrl(cluster: ClusterEntry, user: User): URL | undefined {
  const server = cluster.server?.trim() ?? "";
  const trust = ["certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify"] as const;
  const scheme = trust.some((key) => cluster[key]) || hasCredentials(user) ? "https" : "http";
  const url = URL.parse(server.includes("://") ? server : `${scheme}://${server}`);
  return url?.protocol === "https:" || url?.protocol === "http:" ? url : undefined;
}

/** A user who has no credentials takes any name and password that are in the server's URL. */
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
