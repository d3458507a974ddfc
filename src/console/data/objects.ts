import type { AnyObject } from "../../../api/kubernetes.ts";
import type { AnyData } from "../../../api/topics.ts";

/** One object of a record. */
export interface Part {
  /** Where it is in the record, as a field selector would say. */
  readonly path: string;
  /** The name of the join, unless this is the main object. */
  readonly join?: string;
  /** Null if the join has found nothing. */
  readonly value: object | null;
  /** The value, if that is a Kubernetes object. A worker and an engine are not. */
  readonly resource?: AnyObject | undefined;
}

/** The main object, and then those that are joined to it. A gone has none. */
export function objectsOf(data: AnyData): Part[] {
  if (data.gone) return [];
  if ("event" in data) return [part("event", data.event), part("contract", data.contract, "contract")];
  if ("contract" in data) return [part("contract", data.contract)];
  if ("worker" in data) return [{ path: "worker", value: data.worker }];
  if ("engine" in data) return [{ path: "engine", value: data.engine }];
  const joined = Object.entries("joined" in data ? data.joined : {}).flatMap(([join, found]) => {
    const path = `joined.${join}`;
    if (!Array.isArray(found)) return [part(path, found, join)];
    return found.length > 0
      ? found.map((each, index) => part(`${path}.${index}`, each, join))
      : [part(path, null, join)];
  });
  return [part("object", data.object), ...joined];
}

function part(path: string, resource: AnyObject | null, join?: string): Part {
  return { path, join, value: resource, resource: resource ?? undefined };
}
