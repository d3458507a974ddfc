import { setTimeout as delay } from "node:timers/promises";
import { CONTRACT_API_VERSION } from "../../api/resources.ts";
import type { KubeAdmin } from "../../internal/local-servers/kube-admin.ts";
import { type History, keyOf, now, partsOf, type State, stateOf, type Topic } from "./history.ts";
import { patiently } from "./patiently.ts";
import type { Random } from "./random.ts";

export const WORKSPACES = ["east/a", "east/b", "west/c", "west/d"];
export const CONTRACTS = ["c0", "c1", "c2"];
/** A write of the labels picks one by its step, so records enter and leave a filter as they change. */
export const TIERS = ["gold", "silver"];

const KINDS = { events: "ContractEvent", contracts: "ComputeContract" };
const REUSED_EVENTS = ["e0", "e1", "e2", "e3", "e4", "e5"];
/** Events whose names are used once. No later write can hide that their creation or deletion was lost. */
const SINGLE_USE_EVENTS = 12;
const PAUSE_MS = 200;

/** Changes the cluster, past the proxies that the bus goes through, and records each write that takes effect. */
export class Writers {
  readonly #admin: KubeAdmin;
  readonly #history: History;
  readonly #live = new Map<string, State>();
  #lastStep = 0;

  constructor(admin: KubeAdmin, history: History) {
    this.#admin = admin;
    this.#history = history;
  }

  /** Makes objects that nothing ever changes, and that only a replay can therefore bring again. */
  async populate(eventsEach: number): Promise<void> {
    const fill = async (workspace: string) => {
      await this.#admin.createNamespace(namespaceOf(workspace));
      await this.put(keyOf(workspace, "contracts", "fixed"));
      for (let n = 0; n < eventsEach; n++) await this.put(keyOf(workspace, "events", `fixed-${n}`), "fixed");
    };
    await Promise.all(WORKSPACES.map(fill));
  }

  /** One writer for each workspace. Returns a function that stops them. */
  churn(random: Random): () => Promise<void> {
    let isStopped = false;
    const write = async (workspace: string, own: Random) => {
      while (!isStopped) {
        await this.#changeSomething(workspace, own);
        await delay(own.between(0, 2 * PAUSE_MS));
      }
    };
    const running = Promise.all(WORKSPACES.map((workspace) => write(workspace, random.fork())));
    running.catch(() => {});
    return async () => {
      isStopped = true;
      await running;
    };
  }

  /** The key of an event that has never existed. */
  newKey(workspace: string, prefix: string): string {
    return keyOf(workspace, "events", `${prefix}-${++this.#lastStep}`);
  }

  /** Creates the object, or changes its labels and spec. */
  put(key: string, contract = CONTRACTS[0]): Promise<void> {
    return this.#write(key, (step) => {
      const object = manifestOf(key, step, contract);
      return this.#live.has(key) ? this.#admin.patch(object, object) : this.#admin.create(object);
    });
  }

  delete(key: string): Promise<void> {
    return this.#write(key, () => this.#admin.delete(manifestOf(key)));
  }

  /**
   * An event for a stranger to put on the stream. Subscribers cannot tell a perfect forgery from a record, so it counts
   * as made and deleted at once: they may see it, but not keep it.
   */
  forge(workspace: string) {
    const key = this.newKey(workspace, "forged");
    const manifest = manifestOf(key, ++this.#lastStep, "none");
    const event = { ...manifest, metadata: { ...manifest.metadata, uid: manifest.metadata.name } };
    const made = { ...stateOf(workspace, event), key, sentAt: now(), gone: false };
    this.#history.writes.push(made, { ...made, step: ++this.#lastStep, gone: true });
    return event;
  }

  async list(): Promise<Record<string, State>> {
    const listOf = async (workspace: string, topic: Topic) => {
      const admin = this.#admin.in(namespaceOf(workspace));
      const objects = await patiently(() => admin.list({ apiVersion: CONTRACT_API_VERSION, kind: KINDS[topic] }));
      return objects.map((object) => [keyOf(workspace, topic, object.metadata.name), stateOf(workspace, object)]);
    };
    const lists = WORKSPACES.flatMap((workspace) => [listOf(workspace, "events"), listOf(workspace, "contracts")]);
    return Object.fromEntries((await Promise.all(lists)).flat());
  }

  #changeSomething(workspace: string, random: Random): Promise<void> {
    const once = [...this.#live.keys()].filter((key) => key.startsWith(keyOf(workspace, "events", "once-")));
    const kind = random.pick(["contract", "reused", "reused", "reused", "once", "once"]);
    if (kind === "once" && once.length < SINGLE_USE_EVENTS) {
      return this.put(this.newKey(workspace, "once"), random.pick(CONTRACTS));
    }
    const keys = {
      contract: CONTRACTS.map((name) => keyOf(workspace, "contracts", name)),
      reused: REUSED_EVENTS.map((name) => keyOf(workspace, "events", name)),
      once,
    };
    const key = random.pick<string>(keys[kind]);
    const action = this.#live.has(key) ? random.pick(["put", "status", "delete"]) : "put";
    if (action === "put") return this.put(key, random.pick(CONTRACTS));
    if (action === "delete") return this.delete(key);
    return this.#write(key, (step) => this.#admin.patchStatus(manifestOf(key), { observedGeneration: step }));
  }

  /** A write that fails may still have taken effect, so the object is then read. It is tried until it has. */
  async #write(key: string, send: (step: number) => Promise<unknown>): Promise<void> {
    const before = this.#live.get(key);
    const step = ++this.#lastStep;
    const sentAt = now();
    const after = await patiently(async () => {
      const object = await send(step).catch(() => this.#read(key));
      const state = object ? stateOf(partsOf(key).workspace, object) : undefined;
      if (state?.step === before?.step) throw new Error(`cannot write ${key}`);
      return state;
    });
    const { uid, contract, tier } = (after ?? before) as State;
    this.#history.writes.push({ key, step, sentAt, uid, contract, tier, gone: !after });
    if (after) this.#live.set(key, after);
    else this.#live.delete(key);
  }

  /** Asks through a list, since a server that is starting can answer 404 for the whole kind. */
  #read(key: string): Promise<unknown> {
    const { metadata, ...type } = manifestOf(key);
    const read = async () =>
      (await this.#admin.in(metadata.namespace).list(type)).find((object) => object.metadata.name === metadata.name);
    return patiently(read);
  }
}

function namespaceOf(workspace: string): string {
  return workspace.split("/")[1];
}

function manifestOf(key: string, step = 0, contract = "") {
  const { workspace, topic, name } = partsOf(key);
  return {
    apiVersion: CONTRACT_API_VERSION,
    kind: KINDS[topic],
    metadata: {
      name,
      namespace: namespaceOf(workspace),
      labels: { step: String(step), tier: TIERS[step % TIERS.length] },
    },
    spec: topic === "events" ? { contractRef: { name: contract }, tag: `t${step}` } : { vmName: `vm${step}` },
  };
}
