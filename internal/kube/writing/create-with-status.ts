import { isDeepStrictEqual } from "node:util";
import { CommandError } from "../../../api/errors.ts";
import { type AnyObject, STATUS_FOLLOWS } from "../../../api/kubernetes.ts";
import { newMark } from "../../../api/pending-status.ts";
import type { ContractEventStatus } from "../../../api/resources.ts";
import { statusOf } from "../api-error.ts";
import type { EventRequests, Manifest } from "./event-requests.ts";

/** The write's own deadline may have passed by then. This ends before a remote client stops waiting for the reply. */
const UNDO_MS = 1_500;

/**
 * Creates the event and gives it its status, or else deletes it again. A 409 means that the name was taken.
 * If the event may be left behind, it fails with `unavailable`.
 */
export function createWithStatus(
  requests: EventRequests,
  manifest: Manifest,
  status: ContractEventStatus,
): Promise<AnyObject> {
  return new Creation(requests, manifest, status).run();
}

class Creation {
  readonly #requests: EventRequests;
  readonly #manifest: Manifest;
  readonly #status: ContractEventStatus;
  readonly #mark = newMark();
  /** Undefined until the API server has answered the first call. */
  #created: AnyObject | undefined;

  constructor(requests: EventRequests, manifest: Manifest, status: ContractEventStatus) {
    this.#requests = requests;
    this.#manifest = manifest;
    this.#status = status;
  }

  async run(): Promise<AnyObject> {
    const { metadata } = this.#manifest;
    const marked = { ...metadata, annotations: { ...metadata.annotations, [STATUS_FOLLOWS]: this.#mark } };
    try {
      // Where the status is a subresource the API server drops it here, but only after it has refused any unknown field.
      this.#created = await this.#requests.post({ ...this.#manifest, metadata: marked, status: this.#status });
      return await this.#setStatus(this.#created);
    } catch (error) {
      const wasRefused = !this.#created && statusOf(error) >= 400 && statusOf(error) < 500;
      if (wasRefused) throw error;
      return this.#recover(error);
    }
  }

  async #setStatus(created: AnyObject): Promise<AnyObject> {
    if (isDeepStrictEqual(created.status, this.#status)) return created;
    let attempts = 0;
    const written = await this.#requests.retrying(async () => {
      const current = attempts++ === 0 ? created : await this.#find(this.#requests);
      // A status that somebody else has set meanwhile is the later one.
      return current && this.#awaitsStatus(current) ? this.#requests.patchStatus(current, this.#status) : current;
    });
    // An event that somebody has deleted already was created all the same.
    return written ?? { ...created, status: this.#status };
  }

  async #recover(cause: unknown): Promise<AnyObject> {
    const left = await this.#undo(this.#requests.within(UNDO_MS)).catch(() => this.#created);
    if (!left) throw cause;
    // The status was stored, and only the reply was lost.
    if (isDeepStrictEqual(left.status, this.#status)) return left;
    const message = "the status was not written, and the new event could not be deleted again; it may exist without it";
    throw new CommandError("unavailable", message, { cause });
  }

  /** Deletes the event unless it has got a status, with which subscribers may have seen it. Returns what is left of it. */
  #undo(requests: EventRequests): Promise<AnyObject | undefined> {
    return requests.retrying(async () => {
      const current = await this.#find(requests);
      if (!current || !this.#awaitsStatus(current)) return current;
      const { name, uid, resourceVersion, finalizers = [] } = current.metadata;
      await requests.delete(name, { uid, resourceVersion });
      return finalizers.length > 0 ? current : undefined;
    });
  }

  /** Finds this event, and no other of its name. */
  async #find(requests: EventRequests): Promise<AnyObject | undefined> {
    const current = await requests.find(this.#manifest.metadata.name);
    const { uid, annotations } = current?.metadata ?? {};
    const isOurs = this.#created ? uid === this.#created.metadata.uid : annotations?.[STATUS_FOLLOWS] === this.#mark;
    return isOurs ? current : undefined;
  }

  /** A CRD may give the status a default, so a new event need not lack one. */
  #awaitsStatus(current: AnyObject): boolean {
    return isDeepStrictEqual(current.status, this.#created?.status);
  }
}
