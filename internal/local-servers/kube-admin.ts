import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";
import { pollUntil } from "./server-process.ts";

/** How to reach an API server, and as whom. */
export interface KubeAccess {
  readonly url: string;
  /** The certificate authority, in PEM. */
  readonly ca: string;
  readonly token: string;
}

/** Any Kubernetes object. A call that only needs to find the object ignores its other fields. */
export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: { readonly name: string; readonly namespace?: string; readonly [field: string]: unknown };
  readonly [field: string]: unknown;
}

export type Stored<Sent extends Manifest = Manifest> = Sent & {
  readonly metadata: { readonly uid: string; readonly resourceVersion: string };
};

interface ApiResource {
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

export class KubeRefusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

const MERGE_PATCH = "application/merge-patch+json";
const agent = new Agent({ keepAlive: true, maxSockets: 32 });

/** Writes to a local API server. It shares no code with the bus's own client, so tests can use it to check that client. */
export class KubeAdmin {
  readonly #access: KubeAccess;
  readonly #namespace: string;
  readonly #resources = new Map<string, ApiResource>();

  /** `namespace` is for namespaced objects that name none. */
  constructor(access: KubeAccess, namespace = "default") {
    this.#access = access;
    this.#namespace = namespace;
  }

  in(namespace: string): KubeAdmin {
    return new KubeAdmin(this.#access, namespace);
  }

  async get<Sent extends Manifest>(object: Sent): Promise<Stored<Sent>> {
    return this.request("GET", await this.#pathOf(object));
  }

  async list(type: Pick<Manifest, "apiVersion" | "kind">): Promise<Stored[]> {
    return (await this.request<{ items: Stored[] }>("GET", await this.#collectionOf(type))).items;
  }

  /** If the server drops `status`, as it does where that is a subresource, a second write sets it. */
  async create<Sent extends Manifest>(object: Sent): Promise<Stored<Sent>> {
    const path = await this.#collectionOf(object, object.metadata.namespace);
    return this.#withStatus(object, await this.request("POST", path, object));
  }

  /** Creates or updates, by a forced server-side apply. Treats `status` as `create` does. */
  async apply<Sent extends Manifest>(object: Sent): Promise<Stored<Sent>> {
    const path = `${await this.#pathOf(object)}?fieldManager=local-admin&force=true`;
    return this.#withStatus(object, await this.request("PATCH", path, object, "application/apply-patch+yaml"));
  }

  /** A JSON merge patch: `null` removes a field. */
  async patch<Sent extends Manifest>(object: Sent, patch: object): Promise<Stored<Sent>> {
    return this.request("PATCH", await this.#pathOf(object), patch, MERGE_PATCH);
  }

  async patchStatus<Sent extends Manifest>(object: Sent, status: unknown): Promise<Stored<Sent>> {
    return this.request("PATCH", `${await this.#pathOf(object)}/status`, { status }, MERGE_PATCH);
  }

  /** Deletes with no grace period, since no kubelet is there to end a pod. */
  async delete(object: Manifest): Promise<void> {
    await this.request("DELETE", `${await this.#pathOf(object)}?gracePeriodSeconds=0`);
  }

  async createNamespace(name: string): Promise<KubeAdmin> {
    await this.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name } });
    return this.in(name);
  }

  /** Resolves once the kind is served. For the next 5 s the API server holds up each create of that kind by 2 s. */
  async installCrd(crd: Manifest): Promise<void> {
    await this.apply(crd);
    const { group, names, versions } = crd.spec as {
      group: string;
      names: { kind: string };
      versions: { name: string; served: boolean }[];
    };
    const type = { apiVersion: `${group}/${versions.find(({ served }) => served)?.name}`, kind: names.kind };
    this.#resources.clear();
    await pollUntil(`the CRD ${crd.metadata.name} to be served`, () => this.list(type).then(Boolean, () => false));
  }

  /** Rejects with a KubeRefusal unless the answer is a 2xx. An answer that is not JSON comes as text. */
  request<Answer>(method: string, path: string, body?: unknown, contentType = "application/json"): Promise<Answer> {
    const { url, ca, token } = this.#access;
    const headers = { authorization: `Bearer ${token}`, "content-type": contentType };
    return new Promise((resolve, reject) => {
      const outgoing = request(url + path, { method, headers, ca, agent }, (response) => {
        const read = (content: string): Answer => {
          const status = response.statusCode ?? 0;
          if (status >= 300) throw new KubeRefusal(status, `${method} ${path} answered ${status}: ${content.trim()}`);
          return response.headers["content-type"]?.includes("json") ? JSON.parse(content) : (content as Answer);
        };
        text(response).then(read).then(resolve, reject);
      });
      outgoing.on("error", reject).end(body === undefined ? undefined : JSON.stringify(body));
    });
  }

  async #withStatus<Sent extends Manifest>(sent: Sent, stored: Stored<Sent>): Promise<Stored<Sent>> {
    if (sent.status === undefined || isDeepStrictEqual(sent.status, stored.status)) return stored;
    return this.patchStatus(sent, sent.status);
  }

  async #pathOf(object: Manifest): Promise<string> {
    const { name, namespace } = object.metadata;
    return `${await this.#collectionOf(object, namespace)}/${encodeURIComponent(name)}`;
  }

  async #collectionOf(type: Pick<Manifest, "apiVersion" | "kind">, namespace = this.#namespace): Promise<string> {
    const root = `${type.apiVersion.includes("/") ? "/apis" : "/api"}/${type.apiVersion}`;
    const key = `${root} ${type.kind}`;
    if (!this.#resources.has(key)) {
      const { resources } = await this.request<{ resources: ApiResource[] }>("GET", root);
      for (const found of resources) if (!found.name.includes("/")) this.#resources.set(`${root} ${found.kind}`, found);
    }
    const resource = this.#resources.get(key);
    if (!resource) throw new KubeRefusal(404, `${type.apiVersion} has no kind ${type.kind}`);
    return `${root}${resource.namespaced ? `/namespaces/${namespace}` : ""}/${resource.name}`;
  }
}
