// Kubernetes takes no annotation with a status or a deletion. A second call to set one would show subscribers an event
// with its old status once more. So the process that makes such a write remembers its context until its watch shows it.
import { dequal } from "dequal";
import { LRUCache } from "lru-cache";
import { COMMAND_LIMITS } from "../../api/commands.ts";
import type { AnyObject } from "../../api/kubernetes.ts";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import type { ObjectChange, Query, WatchSink } from "./source.ts";

/** A change that the watch brings later than this carries its object's annotation instead. */
const REMEMBERED = { writes: 10_000, writesOfEach: 16, ms: 2 * COMMAND_LIMITS.deadlineMs };

interface Write {
  readonly traceparent: string;
  isCauseOf(change: ObjectChange): boolean;
}

/** The contexts of one source's latest status writes and deletions. */
export class WriteTraces {
  /** By workspace and name, the latest first. The cache is made at the first traced write. */
  #writes: LRUCache<string, Write[]> | undefined;

  /** Wraps the sink of a watch, so that each change which such a write has caused carries that write's context. */
  marking({ resource }: Query, sink: WatchSink): WatchSink {
    if (resource.group !== CONTRACT_EVENTS.group || resource.plural !== CONTRACT_EVENTS.plural) return sink;
    return {
      changed: (batch) => sink.changed(this.#writes ? batch.map((change) => this.#marked(change)) : batch),
      healthChanged: () => sink.healthChanged(),
      found: (kind) => sink.found?.(kind),
    };
  }

  /** `write` gives the event as written, or nothing if it has gone. Until then, the change is known by its status. */
  async settingStatus<Written extends AnyObject | undefined>(
    workspace: string,
    { metadata: { name, uid, resourceVersion } }: AnyObject,
    status: object,
    traceparent: string | undefined,
    write: () => Written | Promise<Written>,
  ): Promise<Written> {
    if (traceparent === undefined) return write();
    let isWritten = hasNewStatus(status, resourceVersion);
    const isCauseOf = (change: ObjectChange): boolean =>
      change.uid === uid && change.body !== undefined && isWritten(change.body as AnyObject);
    this.#remember(workspace, name, { traceparent, isCauseOf });
    let version: string | undefined;
    try {
      const written = await write();
      version = written?.metadata.resourceVersion;
      return written;
    } finally {
      isWritten = (event) => event.metadata.resourceVersion === version;
    }
  }

  /** `write` gives the UID of the event that it has deleted, if any. With finalizers, each change until its gone counts. */
  async deleting(
    workspace: string,
    name: string,
    traceparent: string | undefined,
    write: () => Promise<string | undefined> | string | undefined,
  ): Promise<void> {
    if (traceparent === undefined) return void (await write());
    let isDeleted = (_uid: string): boolean => true;
    const isCauseOf = ({ uid, body }: ObjectChange): boolean =>
      isDeleted(uid) && (body === undefined || (body as AnyObject).metadata.deletionTimestamp !== undefined);
    this.#remember(workspace, name, { traceparent, isCauseOf });
    let deleted: string | undefined;
    try {
      deleted = await write();
    } finally {
      isDeleted = (uid) => uid === deleted;
    }
  }

  #remember(workspace: string, name: string, write: Write): void {
    this.#writes ??= new LRUCache({
      maxSize: REMEMBERED.writes,
      sizeCalculation: ({ length }) => length,
      ttl: REMEMBERED.ms,
    });
    const key = `${workspace} ${name}`;
    this.#writes.set(key, [write, ...(this.#writes.get(key) ?? [])].slice(0, REMEMBERED.writesOfEach));
  }

  #marked(change: ObjectChange): ObjectChange {
    const write = this.#writes?.get(`${change.workspace} ${change.name}`)?.find((each) => each.isCauseOf(change));
    return write ? { ...change, traceparent: write.traceparent } : change;
  }
}

/** Closures that are made in one call share their variables. This one is made apart, so that `status` goes when it does. */
function hasNewStatus(status: object, oldVersion: string | undefined): (event: AnyObject) => boolean {
  return (event) => event.metadata.resourceVersion !== oldVersion && dequal(event.status, status);
}
