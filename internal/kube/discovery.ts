import { z } from "zod";
import type { Resource } from "../../api/kubernetes.ts";
import { ApiError, statusOf } from "./api-error.ts";
import { printable } from "./failures.ts";
import type { ApiClient } from "./http/api-client.ts";
import { isFailureStatus, refusal } from "./http/refusals.ts";
import { groupPath } from "./paths.ts";

export type Scope = "cluster" | "namespaced";

const resourceListSchema = z.object({
  kind: z.literal("APIResourceList"),
  resources: z.array(z.object({ name: z.string(), namespaced: z.boolean() })).nullish(),
});

const groupListSchema = z.object({
  kind: z.literal("APIGroupList"),
  groups: z.array(z.object({ name: z.string(), versions: z.array(z.object({ version: z.string() })) })).nullish(),
});
type Resources = NonNullable<z.infer<typeof resourceListSchema>["resources"]>;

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
  async scopeOf(resource: Resource, prefix = ""): Promise<Scope | undefined> {
    return scopeIn(await this.#resources(prefix + groupPath(resource)), resource);
  }

  /** Unlike `scopeOf`, this checks a 404 against the list of API groups, since a proxy or a wrong path gives a 404 too. */
  async find(resource: Resource): Promise<Served> {
    const resources = await this.#resources(groupPath(resource));
    const scope = scopeIn(resources, resource);
    if (scope) return { scope, otherVersions: [] };
    const otherVersions: string[] = [];
    for (const version of await this.#versionsOf(resource.group)) {
      const path = groupPath({ ...resource, version: encodeURIComponent(version) });
      const listed = version === resource.version ? resources : await this.#resources(path);
      if (listed.length === 0) {
        // The two lists disagree for a moment whenever a CRD comes or goes, so this counts as a failure that may pass.
        const remedy = "check `kubectl get apiservices`, and any proxy in between";
        throw new ApiError(`the API server lists ${printable(path)}, but no kind in it`, { status: 503, remedy });
      }
      if (scopeIn(listed, resource)) otherVersions.push(version);
    }
    return { scope, otherVersions };
  }

  async #resources(path: string): Promise<Resources> {
    return (await this.#read(resourceListSchema, path))?.resources ?? [];
  }

  async #versionsOf(group: string): Promise<string[]> {
    const list = await this.#read(groupListSchema, "/apis");
    if (!list) throw this.#notAnApiServer();
    const versions = list.groups?.find(({ name }) => name === group)?.versions ?? [];
    return versions.map(({ version }) => version);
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

function scopeIn(resources: Resources, { plural }: Resource): Scope | undefined {
  const found = resources.find(({ name }) => name === plural);
  return found && (found.namespaced ? "namespaced" : "cluster");
}
