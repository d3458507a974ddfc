// A record as a Kubernetes object.

import { GATEWAY_API } from "../../../api/gateway.ts";
import { type AnyChange, formatOf } from "../../../api/topics.ts";
import { TRACE_ANNOTATION } from "../../../api/traces.ts";
import { valueAt } from "../../../internal/runtime/field-selector.ts";
import type { MirroredRecord } from "../mirror/record.ts";

export const API_VERSION = `${GATEWAY_API.group}/${GATEWAY_API.version}`;

/** The metadata's members but for the version, as JSON. It is made once for each state, and only if a caller needs it. */
const metadataMembers = new WeakMap<MirroredRecord, { readonly cluster: string; readonly json: string }>();

/** `EventsRecord` for `events`, and `ConfigMapsRecord` for `config-maps`. */
export function kindOf(topic: string): string {
  return `${topic.replace(/(?:^|-+)(.)/g, (_, letter: string) => letter.toUpperCase())}Record`;
}

/** The `cache` topic has three kinds, whose names may be equal. An informer would take those for one object. */
export function objectNameOf({ topic, name, key, workspace }: MirroredRecord): string {
  return topic === "cache"
    ? key.slice(workspace.length + 1).replace(/^(.*?)\//, (_, kind) => `${kind.toLowerCase()}.`)
    : name;
}

export function recordNameOf(topic: string, objectName: string): string {
  return topic === "cache" ? objectName.slice(objectName.indexOf(".") + 1) : objectName;
}

export function namespaceOf({ workspace }: MirroredRecord, cluster: string): string | undefined {
  return workspace === cluster ? undefined : workspace.slice(cluster.length + 1);
}

export function metadataJson(record: MirroredRecord, cluster: string, version: bigint, traceparent?: string): string {
  let members = metadataMembers.get(record);
  if (members?.cluster !== cluster) {
    const change: AnyChange = JSON.parse(record.json);
    const read = (field: string): unknown => Reflect.get(change, field);
    const path = formatOf(record.topic).labels;
    const metadata = {
      name: objectNameOf(record),
      namespace: namespaceOf(record, cluster),
      uid: change.uid,
      creationTimestamp: path && valueAt(read, [...path.slice(0, -1), "creationTimestamp"]),
      labels: path && valueAt(read, path),
    };
    members = { cluster, json: JSON.stringify(metadata).slice(1, -1) };
    metadataMembers.set(record, members);
  }
  const annotations = traceparent ? `,"annotations":{"${TRACE_ANNOTATION}":"${traceparent}"}` : "";
  return `{${members.json}${annotations},"resourceVersion":"${version}"}`;
}
