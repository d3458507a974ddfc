import { z } from "zod";
import { checker } from "../../../api/check.ts";
import { type AnyObject, anyObjectSchema } from "../../../api/kubernetes.ts";
import { statusOf } from "../api-error.ts";
import { type ConflictPolicy, retryOnConflict } from "../conflicts.ts";
import type { ApiRequest, Collection } from "../http/api-client.ts";

export const FIELD_MANAGER = "contractbus";

/** With `Strict`, the API server refuses a field that the CRD lacks, where it would otherwise drop it. */
const WRITE_QUERY = { fieldManager: FIELD_MANAGER, fieldValidation: "Strict" };

const CONFLICTS: ConflictPolicy = { statuses: [409], backoff: { initialMs: 5, maxMs: 200 } };

const checkObject = checker(anyObjectSchema);

const withUid = z.object({ uid: z.string().optional() }).optional();
/** The reply to a deletion is a Status, or the event itself if that has finalizers. */
const deletedSchema = z.object({ details: withUid, metadata: withUid });

/** An event that is not stored yet. */
export interface Manifest {
  readonly metadata: { readonly name: string; readonly annotations: Readonly<Record<string, string>> };
  readonly [field: string]: unknown;
}

/** The API calls that writes are made of, on the events of one workspace. Each rejects with an ApiError. */
export class EventRequests {
  readonly #collection: Collection;
  readonly #signal: AbortSignal;

  constructor(collection: Collection, signal: AbortSignal) {
    this.#collection = collection;
    this.#signal = signal;
  }

  /** The same calls with a deadline of their own. */
  within(ms: number): EventRequests {
    return new EventRequests(this.#collection, AbortSignal.timeout(ms));
  }

  /** Runs `readAndWrite` again after each 409, until the deadline. */
  retrying<Result>(readAndWrite: () => Promise<Result>): Promise<Result> {
    return retryOnConflict(readAndWrite, CONFLICTS, this.#signal);
  }

  find(name: string): Promise<AnyObject | undefined> {
    return this.#unlessMissing({ segments: [name] });
  }

  post(event: Manifest): Promise<AnyObject> {
    return this.#request({ method: "POST", query: WRITE_QUERY, body: event });
  }

  /** Sets each JSON Pointer to its value, or fails with 409 if the event has changed since it was read. Undefined if it is gone. */
  patch(
    { metadata }: AnyObject,
    values: Record<string, unknown>,
    ...subresource: string[]
  ): Promise<AnyObject | undefined> {
    const guarded = { "/metadata/resourceVersion": metadata.resourceVersion, ...values };
    return this.#unlessMissing({
      method: "PATCH",
      segments: [metadata.name, ...subresource],
      query: WRITE_QUERY,
      contentType: "application/json-patch+json",
      body: Object.entries(guarded).map(([path, value]) => ({ op: "add", path, value })),
    });
  }

  /** Like `patch`, for the status. */
  async patchStatus(current: AnyObject, status: object): Promise<AnyObject | undefined> {
    const values = { "/status": status };
    const written = await this.patch(current, values, "status");
    // Either the event has just gone, or its CRD has no status subresource and the status is part of the event itself.
    return written ?? ((await this.find(current.metadata.name)) && this.patch(current, values));
  }

  /** Gives the UID of the event, or nothing if that is not there. It fails with 409 if it does not meet the preconditions. */
  async delete(
    name: string,
    preconditions: Partial<Record<"uid" | "resourceVersion", string | undefined>>,
  ): Promise<string | undefined> {
    const body = { apiVersion: "v1", kind: "DeleteOptions", propagationPolicy: "Background", preconditions };
    try {
      const reply = await this.#collection.request({ method: "DELETE", segments: [name], body, signal: this.#signal });
      const { details, metadata } = deletedSchema.safeParse(reply).data ?? {};
      return details?.uid ?? metadata?.uid;
    } catch (error) {
      if (statusOf(error) !== 404) throw error;
      return undefined;
    }
  }

  async #unlessMissing(request: ApiRequest): Promise<AnyObject | undefined> {
    try {
      return await this.#request(request);
    } catch (error) {
      if (statusOf(error) === 404) return undefined;
      throw error;
    }
  }

  async #request(request: ApiRequest): Promise<AnyObject> {
    return checkObject(await this.#collection.request({ ...request, signal: this.#signal }));
  }
}
