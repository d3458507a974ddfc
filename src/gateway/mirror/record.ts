import type { AnyChange } from "../../../api/topics.ts";
import type { PageChange } from "../../../api/watch.ts";

/** One state of one record, as the gateway holds it for all callers. It may be a gone. */
export interface MirroredRecord {
  readonly key: string;
  readonly workspace: string;
  readonly topic: string;
  readonly name: string;
  readonly gone: boolean;
  readonly version: bigint;
  /** The change, as the library gives it in a replay. */
  readonly json: string;
  /** Only a record that has a context has the field. */
  readonly traceparent?: string;
}

export function recordOf(topic: string, { version, digest: _, traceparent, ...change }: PageChange): MirroredRecord {
  const { key, workspace, name, gone } = change;
  // A slice of the page's text would keep the whole page in memory.
  const record = { key, workspace, topic, name, gone, version: BigInt(version), json: JSON.stringify(change) };
  return traceparent === undefined ? record : { ...record, traceparent };
}

/** Parses the record when it is first asked for, and only once. */
export function lazyChange({ json }: MirroredRecord): () => AnyChange {
  let change: AnyChange | undefined;
  return () => {
    change ??= JSON.parse(json) as AnyChange;
    return change;
  };
}
