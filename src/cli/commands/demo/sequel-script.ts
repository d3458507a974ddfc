// What happens after the story, without end. Names are used again, so neither the cluster nor the stream grows.
import type { Manifest } from "../../../../internal/local-servers/kube-admin.ts";
import { computeContract, contractEvent, HELD, node, pod } from "./objects.ts";

/** The sequel keeps its contracts out of the story's workspaces, which are the user's to try things in. */
export const BUSY_NAMESPACES = { farm: "farm", research: "research" } as const;
export const FAILING_EVENT = "archive-offer";

const CONTRACTS_IN_EACH = 6;
const TIERS = ["gold", "silver", "bronze"];
const REGIONS = ["eu", "us"];
/** Of a contract's lives, one in so many finds no bidder. */
const LIVES_PER_FAILURE = 4;

export interface Write {
  readonly verb: "apply" | "delete";
  /** It is whole, so a write does not depend on the one before, whatever the user has done meanwhile. */
  readonly object: Manifest;
}

type Thread = Generator<Write, never>;

export interface Script {
  /** The objects to begin with, at different points of their lives. */
  readonly opening: readonly Manifest[];
  readonly writes: Thread;
}

export function sequelScript(): Script {
  const threads = [
    ...contractsOf(BUSY_NAMESPACES.farm, "scene"),
    ...contractsOf(BUSY_NAMESPACES.research, "model"),
    podLives("cart-1", "node-a"),
    podLives("cart-2", "node-b"),
    draining("b"),
  ];
  const opening = new Map<string, Manifest>();
  for (const [index, thread] of threads.entries()) {
    for (let step = 0; step <= (index * 7) % 11; step++) {
      const { verb, object } = thread.next().value;
      if (verb === "apply") opening.set(object.metadata.name, object);
      else opening.delete(object.metadata.name);
    }
  }
  return { opening: [...stuck(), ...opening.values()], writes: inTurn(threads) };
}

function* inTurn(threads: readonly Thread[]): Thread {
  for (;;) for (const thread of threads) yield thread.next().value;
}

function stuck(): Manifest[] {
  const place = placing(BUSY_NAMESPACES.farm, { tier: "bronze", region: "eu" });
  return [
    { ...place(computeContract("archive")), status: HELD },
    { ...place(contractEvent(FAILING_EVENT, "offer", "archive")), status: { phase: "Published" } },
  ];
}

function contractsOf(namespace: string, stem: string): Thread[] {
  return Array.from({ length: CONTRACTS_IN_EACH }, (_, index) =>
    contractLives(namespace, `${stem}-0${index + 1}`, index),
  );
}

function* contractLives(namespace: string, name: string, index: number): Thread {
  const place = placing(namespace, { tier: TIERS[index % TIERS.length], region: REGIONS[index % REGIONS.length] });
  const contract = place(computeContract(name));
  const event = (type: "key" | "offer" | "answer"): Manifest => place(contractEvent(`${name}-${type}`, type, name));
  for (let life = index; ; life++) {
    yield apply(contract, { phase: "Pending" });
    yield apply(contract, { phase: "Requesting", contract: { phase: "rfp_submitted" } });
    if (life % LIVES_PER_FAILURE === LIVES_PER_FAILURE - 1) {
      yield apply(contract, { phase: "Failed", message: "nobody has bid", contract: { outcome: "no_bids" } });
    } else {
      yield apply(contract, HELD);
      yield apply(event("key"), { phase: "Received" });
      for (const phase of ["Pending", "Published", "Submitted"]) yield apply(event("offer"), { phase });
      yield apply(event("answer"), { phase: "Received" });
      yield apply(contract, { phase: "Releasing" });
      yield apply(contract, { phase: "Released", contract: { phase: "released", outcome: "complete" } });
      for (const type of ["offer", "answer", "key"] as const) yield { verb: "delete", object: event(type) };
    }
    yield { verb: "delete", object: contract };
  }
}

function* podLives(name: string, nodeName: string): Thread {
  const object = placing("shop", { app: "cart" })(pod(name, nodeName));
  for (;;) {
    for (const phase of ["Pending", "Running", "Succeeded"]) yield apply(object, { phase });
    yield { verb: "delete", object };
  }
}

function* draining(zone: string): Thread {
  for (;;) {
    yield apply(node(`node-${zone}`, { zone }));
    yield apply(node(`node-${zone}`, { zone, draining: "true" }));
  }
}

function apply(object: Manifest, status?: object): Write {
  return { verb: "apply", object: { ...object, status } };
}

function placing(namespace: string, labels: object): (object: Manifest) => Manifest {
  return (object) => ({ ...object, metadata: { ...object.metadata, namespace, labels } });
}
