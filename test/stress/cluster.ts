import { type Plural, watchChunk } from "../bench/input.ts";
import { contractObject, eventObject } from "../bench/objects.ts";
import { type Contents, type EventRequest, failure, type ListPage } from "../bench/playback.ts";

const HISTORY_BYTES = 64 * 2 ** 20;

interface KubeObject {
  readonly metadata: { readonly namespace: string; readonly name: string };
}

interface Change {
  readonly plural: Plural;
  readonly version: number;
  readonly chunks: Buffer;
}

/** Objects that change while they are served. A leader that lists again, or resumes a watch, gets what is true by then. */
export class Cluster implements Contents {
  /** Is told of each change, to pass it on to the open watches. */
  onChange?: (change: Change) => void;
  /** Events that were created through the API. */
  posted = 0;
  readonly #objects: Record<Plural, Map<string, string>> = { computecontracts: new Map(), contractevents: new Map() };
  readonly #lists = new Map<Plural, { items: string[]; version: number }>();
  readonly #history = new Set<Change>();
  #historyBytes = 0;
  #forgottenThrough = 0;
  #version = 0;

  /** How many records the objects make. */
  get size(): number {
    return this.#objects.computecontracts.size + this.#objects.contractevents.size;
  }

  /** Creates or changes a contract. `padding` adds so many bytes to a field that the bus publishes. */
  putContract(namespace: string, name: string, padding = 0): void {
    const contract = contractObject({ namespace, name, version: ++this.#version });
    const conditions = padding > 0 ? [{ type: "Noted", status: "True", message: "x".repeat(padding) }] : undefined;
    this.#put("computecontracts", { ...contract, status: { ...contract.status, conditions } });
  }

  /** Creates or changes an event, and gives its resource version. */
  putEvent(namespace: string, name: string, contract: string, padding = 0): number {
    const event = eventObject({ namespace, name, version: ++this.#version }, contract);
    event.spec.key += "x".repeat(padding);
    this.#put("contractevents", event);
    return this.#version;
  }

  deleteEvent(namespace: string, name: string): void {
    const json = this.#objects.contractevents.get(keyOf(namespace, name));
    if (json === undefined) return;
    this.#objects.contractevents.delete(keyOf(namespace, name));
    const last = json.replace(/"resourceVersion":"\d+"/, `"resourceVersion":"${++this.#version}"`);
    this.#changed("contractevents", watchChunk("DELETED", last));
  }

  /** The pages of a list show the moment of its first. That holds for one list of a kind at a time. */
  page(plural: Plural, first: number, limit: number): ListPage {
    if (first === 0) this.#lists.set(plural, { items: [...this.#objects[plural].values()], version: this.#version });
    const { items = [], version = 0 } = this.#lists.get(plural) ?? {};
    const page = items.slice(first, first + limit);
    return { items: page.join(","), version, remaining: items.length - first - page.length };
  }

  since(plural: Plural, version: number): Buffer[] | undefined {
    if (version < this.#forgottenThrough) return undefined;
    const missed = [...this.#history].filter((change) => change.plural === plural && change.version > version);
    return missed.map(({ chunks }) => chunks);
  }

  /** Reads, creates and deletes an event. It takes no patches. */
  answer({ method, namespace, name = "", body }: EventRequest): { code: number; body: object } {
    if (method === "POST") return this.#post(namespace, JSON.parse(body));
    if (method !== "GET" && method !== "DELETE") return refusal(405, "MethodNotAllowed");
    const json = this.#objects.contractevents.get(keyOf(namespace, name));
    if (json === undefined) return refusal(404, "NotFound");
    if (method === "DELETE") this.deleteEvent(namespace, name);
    return { code: 200, body: JSON.parse(json) };
  }

  #post(namespace: string, sent: KubeObject): { code: number; body: object } {
    const { name } = sent.metadata;
    if (this.#objects.contractevents.has(keyOf(namespace, name))) return refusal(409, "AlreadyExists");
    const { metadata } = eventObject({ namespace, name, version: ++this.#version }, "");
    const event = { ...sent, metadata: { ...metadata, ...sent.metadata } };
    this.#put("contractevents", event);
    this.posted++;
    return { code: 201, body: event };
  }

  #put<Kind extends KubeObject>(plural: Plural, object: Kind): void {
    const key = keyOf(object.metadata.namespace, object.metadata.name);
    const json = JSON.stringify(object);
    const type = this.#objects[plural].has(key) ? "MODIFIED" : "ADDED";
    this.#objects[plural].set(key, json);
    // Nobody can have listed before the cluster is served, so those changes need no history.
    if (this.onChange) this.#changed(plural, watchChunk(type, json));
  }

  #changed(plural: Plural, chunks: Buffer): void {
    const change = { plural, version: this.#version, chunks };
    this.#history.add(change);
    this.#historyBytes += chunks.length;
    if (this.#historyBytes > HISTORY_BYTES) this.#forgetOlderHalf();
    this.onChange?.(change);
  }

  #forgetOlderHalf(): void {
    for (const change of this.#history) {
      if (this.#historyBytes <= HISTORY_BYTES / 2) return;
      this.#history.delete(change);
      this.#historyBytes -= change.chunks.length;
      this.#forgottenThrough = change.version;
    }
  }
}

function keyOf(namespace: string, name: string): string {
  return `${namespace}/${name}`;
}

function refusal(code: number, reason: string): { code: number; body: object } {
  return { code, body: failure(code, reason) };
}
