import { z } from "zod";
import type { Resource } from "../../api/kubernetes.ts";
import type { ApiClient } from "./api-client.ts";
import { ApiError } from "./api-error.ts";
import { groupPath } from "./paths.ts";

export type Scope = "cluster" | "namespaced";

const resourceListSchema = z.object({
  kind: z.literal("APIResourceList"),
  resources: z.array(z.object({ name: z.string(), namespaced: z.boolean() })).nullish(),
});

/** Asks a server how it serves each kind, which any user may do. Only a request still in flight is shared. */
export class Discovery {
  readonly #client: ApiClient;
  readonly #silenceMs: number | undefined;
  readonly #asking = new Map<string, Promise<unknown>>();

  constructor(client: ApiClient, silenceMs?: number) {
    this.#client = client;
    this.#silenceMs = silenceMs;
  }

  /** Undefined if the kind is not installed. */
  async scopeOf(resource: Resource, prefix = ""): Promise<Scope | undefined> {
    try {
      const list = resourceListSchema.safeParse(await this.#ask(prefix + groupPath(resource)));
      if (!list.success) throw new ApiError(`${this.#client.server} is not an API server; check the address`, {});
      const found = list.data.resources?.find(({ name }) => name === resource.plural);
      return found && (found.namespaced ? "namespaced" : "cluster");
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) return undefined;
      throw error;
    }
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
