import { z } from "zod";
import { checker } from "../../../api/check.ts";
import { messageOf } from "../../../api/errors.ts";
import { type Registrations, WORKER_METADATA } from "../../../api/workers.ts";
import { defineProjection, type Join, type Projection, type Tables } from "../../runtime/projection.ts";
import type { DiscoveryOptions } from "../discovery-options.ts";
import { jsonText } from "../json-text.ts";
import { type Candidate, ReadinessIndex, readinessInput } from "./readiness.ts";
import { readRegistrations } from "./registrations.ts";
import { workerId } from "./worker-id.ts";

/** A problem quotes map keys and managers' names, which may be of any length. */
const MAX_PROBLEM_LENGTH = 400;

const managerSchema = z.object({ manager: z.string().optional(), operation: z.string().optional() });
const objectSchema = z.object({
  metadata: z.object({
    uid: z.string(),
    ownerReferences: z.array(z.object({ kind: z.string(), uid: z.string() })).optional(),
    managedFields: z.array(managerSchema).optional(),
  }),
});
const checkObject = checker(objectSchema);

interface HeldMetadata {
  readonly uid: string;
  /** The UID of its first owner that is a pod. */
  readonly podUid: string | undefined;
  /** The registrations; undefined if they have never been readable under these two UIDs. */
  readonly json: string | undefined;
}

interface Values {
  readiness: readonly Candidate[];
  metadata: HeldMetadata;
}

type Exclusion = "not-ready" | "ambiguous-pod" | "no-metadata" | "stale-owner" | "unreadable";

/** One record for each ready pod or container that owns a DynamoWorkerMetadata of its name. */
export function workersProjection(options: DiscoveryOptions): Projection {
  return defineProjection<Values>({
    topic: "workers",
    inputs: {
      readiness: readinessInput(options),
      metadata: {
        from: { resource: WORKER_METADATA, exactIntegers: true, needsManagedFields: true },
        read: readMetadata,
        salvage,
      },
    },
    restores: true,
    join: joinWorkers,
  });
}

function readMetadata(body: unknown): HeldMetadata {
  const object = checkObject(body);
  try {
    return { ...ownership(object), json: jsonText(readRegistrations(body)) };
  } catch (error) {
    const writers = object.metadata.managedFields?.map(({ manager, operation }) => `${manager}/${operation}`) ?? [];
    const writtenBy = writers.length > 0 ? ` (written by ${writers.join(", ")})` : "";
    throw new TypeError(`${messageOf(error)}${writtenBy}`.slice(0, MAX_PROBLEM_LENGTH));
  }
}

function salvage(body: unknown, lastGood: HeldMetadata | undefined): HeldMetadata | undefined {
  if (!z.validate(objectSchema, body)) return undefined;
  const unreadable = { ...ownership(body), json: undefined };
  return isSameOwnership(lastGood, unreadable) ? lastGood : unreadable;
}

function ownership({ metadata }: z.infer<typeof objectSchema>): Omit<HeldMetadata, "json"> {
  return { uid: metadata.uid, podUid: metadata.ownerReferences?.find(({ kind }) => kind === "Pod")?.uid };
}

function isSameOwnership(a: HeldMetadata | undefined, b: HeldMetadata): boolean {
  return a?.uid === b.uid && a.podUid === b.podUid;
}

function joinWorkers({ metadata }: Tables<Values>): Join<Values> {
  const index = new ReadinessIndex();
  /** The registrations stored before a restart. Each is dropped unless its object is unreadable and has the same UIDs. */
  const restored = new Map<string, HeldMetadata>();

  const forgetUnlessNeeded = (name: string, current: HeldMetadata | undefined): void => {
    const isNeeded = current && current.json === undefined && isSameOwnership(restored.get(name), current);
    if (!isNeeded) restored.delete(name);
  };
  const match = (name: string): { candidate: Candidate; uid: string; json: string } | Exclusion => {
    const candidate = index.readyPod(name);
    if (typeof candidate === "string") return candidate;
    const held = metadata.get(name);
    if (!held) return "no-metadata";
    if (held.podUid !== candidate.podUid) return "stale-owner";
    const json = held.json ?? restored.get(name)?.json;
    return json === undefined ? "unreadable" : { candidate, uid: held.uid, json };
  };

  return {
    changed: {
      readiness: (_, before, after) => index.replace(before, after),
      metadata(name, _, after) {
        forgetUnlessNeeded(name, after);
        return [name];
      },
    },
    record(name) {
      const matched = match(name);
      if (typeof matched === "string") return undefined;
      const { pod, podUid, container } = matched.candidate;
      const identity = JSON.stringify({ id: workerId(name), pod, podUid, container });
      return { name, uid: matched.uid, fields: { worker: `${identity.slice(0, -1)},${matched.json.slice(1)}` } };
    },
    restore(data) {
      if (data.gone || data.truncated || !("worker" in data)) return [];
      const { podUid, endpoints, models, eventChannels, eventSources } = data.worker;
      const registrations: Registrations = { endpoints, models, eventChannels, eventSources };
      restored.set(data.name, { uid: data.uid, podUid, json: JSON.stringify(registrations) });
      if (metadata.has(data.name)) forgetUnlessNeeded(data.name, metadata.get(data.name));
      return [data.name];
    },
    *exclusions() {
      for (const name of new Set([...index.names(), ...metadata.keys()])) {
        const matched = match(name);
        if (typeof matched === "string") yield [name, matched];
      }
    },
  };
}
