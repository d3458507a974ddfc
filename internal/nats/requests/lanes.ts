// A lane is what requests take turns by: a workspace, or a source for the requests of operators.
import { randomInt } from "node:crypto";
import { crc32 } from "node:zlib";
import type { Msg } from "@nats-io/transport-node";
import type { ServedSource } from "../../runtime/served-source.ts";
import type { Link } from "../connection/link.ts";

/** A requester can make up any number of names, so the workspaces that have no objects share this many lanes. */
export const SHARED_LANES = 64;
const SEED = randomInt(2 ** 32);

export function workspaceLane({ states }: Pick<ServedSource, "states">, workspace: string): string {
  for (const state of states?.values() ?? []) if (state.workspace(workspace)) return workspace;
  return `shared ${crc32(workspace, SEED) % SHARED_LANES}`;
}

/** Gives the lane of the workspace that a request's subject names, or undefined if that is another source's. */
export function ownWorkspaceLanes({ subjects }: Link, served: ServedSource): (request: Msg) => string | undefined {
  return ({ subject }) => {
    const workspace = subjects.addressee(subject);
    return workspace !== undefined && served.source.owns(workspace) ? workspaceLane(served, workspace) : undefined;
  };
}

export function sourceLane(source: string): () => string {
  const lane = `source ${source}`;
  return () => lane;
}
