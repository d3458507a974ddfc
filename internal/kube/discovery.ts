import { z } from "zod";
import type { Resource } from "../../api/kubernetes.ts";
import type { ServedKind } from "../kinds/kind-name.ts";
import { ApiError, statusOf } from "./api-error.ts";
import { printable } from "./failures.ts";
import type { ApiClient } from "./http/api-client.ts";
import { isFailureStatus, refusal } from "./http/refusals.ts";
import { type GroupVersion, groupPath } from "./paths.ts";

export type Scope = "cluster" | "namespaced";

const resourceSchema = z.object({
  name: z.string(),
  namespaced: z.boolean(),
  kind: z.string().default(""),
  singularName: z.string().nullish(),
  shortNames: z.array(z.string()).nullish(),
  verbs: z.array(z.string()).nullish(),
});

const resourceListSchema = z.object({
  kind: z.literal("APIResourceList"),
  resources: z.array(resourceSchema).nullish(),
});

const groupListSchema = z.object({
  kind: z.literal("APIGroupList"),
  groups: z.array(z.object({ name: z.string(), versions: z.array(z.object({ version: z.string() })) })).nullish(),
});
type Resources = NonNullable<z.infer<typeof resourceListSchema>["resources"]>;

export interface ApiGroup {
  readonly name: string;
  /** The preferred one comes first. */
  readonly versions: readonly string[];
}

/** How a kind is served. */
export interface Served {
  /** Undefined unless it is served in the version that was asked for. */
  readonly scope: Scope | undefined;
  /** If `scope` is undefined, the versions in which the server does serve the kind. */
  readonly otherVersions: readonly string[];
}

/** Asks a server how it serves each kind, which any user may do. Only a request still in flight is shared. */
export class Discovery {
  readonly #client: ApiClient;
  readonly #silenceMs: number | undefined;
  readonly #asking = new Map<string, Promise<unknown>>();

  constructor(client: ApiClient, silenceMs?: number) {
    this.#client = client;
    this.#silenceMs = silenceMs;
  }

  /** Undefined if the server does not list the kind in this version. */
  async scopeOf(resource: Resource): Promise<Scope | undefined> {
    return scopeIn(await this.#resources(resource), resource);
  }

  /** Unlike `scopeOf`, this checks a 404 against the list of API groups, since a proxy or a wrong path gives a 404 too. */
  async find(resource: Resource): Promise<Served> {
    const resources = await this.#resources(resource);
    const scope = scopeIn(resources, resource);
    if (scope) return { scope, otherVersions: [] };
    const otherVersions: string[] = [];
    for (const version of (await this.groups()).find(({ name }) => name === resource.group)?.versions ?? []) {
      const other = { ...resource, version };
      const listed = version === resource.version ? resources : await this.#resources(other);
      if (scopeIn(notEmpty(listed, other), resource)) otherVersions.push(version);
    }
    return { scope, otherVersions };
  }

  /** The core group comes first. */
  async groups(): Promise<ApiGroup[]> {
    const list = await this.#read(groupListSchema, "/apis");
    if (!list) throw this.#notAnApiServer();
    const named = (list.groups ?? []).map(({ name, versions }) => ({
      name,
      versions: versions.map(({ version }) => version),
    }));
    return [{ name: "", versions: ["v1"] }, ...named];
  }

  /** Those that can be watched. There are none if the version is not served. */
  async kindsIn(group: string, version: string): Promise<ServedKind[]> {
    return watchable(await this.#resources({ group, version }), group, version);
  }

  /** The same, for a version that `groups` has just given. */
  async listedKindsIn(group: string, version: string): Promise<ServedKind[]> {
    return watchable(notEmpty(await this.#resources({ group, version }), { group, version }), group, version);
  }

  async #resources(groupVersion: GroupVersion): Promise<Resources> {
    return (await this.#read(resourceListSchema, groupPath(groupVersion)))?.resources ?? [];
  }

  /** Undefined for a 404. */
  async #read<Value>(schema: z.ZodType<Value>, path: string): Promise<Value | undefined> {
    try {
      const reply = await this.#ask(path);
      const { data } = schema.safeParse(reply);
      if (data) return data;
      throw isFailureStatus(reply) ? refusal(reply) : this.#notAnApiServer();
    } catch (error) {
      if (statusOf(error) === 404) return undefined;
      throw error;
    }
  }

  #notAnApiServer(): ApiError {
    return new ApiError(`${this.#client.server} is not an API server; check the address, and any path in it`, {});
  }

  #ask(path: string): Promise<unknown> {
    let answer = this.#asking.get(path);
    if (!answer) {
      answer = this.#client.request(path, { silenceMs: this.#silenceMs }).finally(() => this.#asking.delete(path));
      this.#asking.set(path, answer);
    }
    return answer;
  }
}

/** The two lists disagree for a moment whenever a CRD comes or goes, so this counts as a failure that may pass. */
function notEmpty(resources: Resources, listed: GroupVersion): Resources {
  // kcp serves the core group of an export only if the export claims some kind of it.
  if (resources.length > 0 || listed.group === "") return resources;
  const remedy = "check `kubectl get apiservices`, and any proxy in between";
  throw new ApiError(`the API server lists ${printable(groupPath(listed))}, but no kind in it`, {
    status: 503,
    remedy,
  });
}

function watchable(resources: Resources, group: string, version: string): ServedKind[] {
  return resources
    .filter(({ name, verbs }) => /^[-a-z0-9]+$/.test(name) && (verbs?.includes("watch") ?? true))
    .map(({ name: plural, kind, namespaced: isNamespaced, singularName, shortNames }) => {
      const aliases = [...(singularName ? [singularName] : []), ...(shortNames ?? [])];
      return { group, version, plural, kind, isNamespaced, aliases };
    });
}

function scopeIn(resources: Resources, { plural }: Resource): Scope | undefined {
  const found = resources.find(({ name }) => name === plural);
  return found && (found.namespaced ? "namespaced" : "cluster");
}
