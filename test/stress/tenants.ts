// The names and objects of the tenant that makes the load.
import { numbered, workspaceOf } from "../bench/input.ts";
import type { Cluster } from "./cluster.ts";

export const NOISY_NAMESPACE = "noisy";
export const NOISY = workspaceOf(NOISY_NAMESPACE);

export const contractName = (index: number): string => numbered("render", index);
export const eventName = (index: number): string => numbered("in-key", index);

interface Shape {
  readonly events: number;
  /** The events are dealt out among so many contracts. */
  readonly contracts?: number;
  /** Bytes that are added to each event. */
  readonly padding?: number;
  readonly namespace?: string;
}

export function addTenant(cluster: Cluster, shape: Shape): void {
  const { events, contracts = 1, padding = 0, namespace = NOISY_NAMESPACE } = shape;
  for (let index = 0; index < contracts; index++) cluster.putContract(namespace, contractName(index));
  for (let index = 0; index < events; index++) {
    cluster.putEvent(namespace, eventName(index), contractName(index % contracts), padding);
  }
}
