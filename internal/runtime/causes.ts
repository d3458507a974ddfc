import { traceparentOf } from "../../api/traces.ts";
import type { ObjectChange } from "./source.ts";

/** Records that one change has reached share this, so that a later change in the same batch replaces it for all at once. */
export interface Cause {
  traceparent: string;
}

/** The trace contexts of one workspace's objects, and of its unflushed records. It holds nothing for those without one. */
export class Causes {
  /** By input and name. A deletion comes with no object, so it needs the last annotation. */
  readonly #annotations = new Map<string, string>();
  readonly #unflushed = new Map<string, Cause>();

  /** Notes the object's annotation, and gives the context of this change to it. */
  of(input: string, { name, body, traceparent }: ObjectChange): string | undefined {
    const key = `${input}/${name}`;
    const annotation = body === undefined ? this.#annotations.get(key) : traceparentOf(body);
    if (body === undefined || annotation === undefined) this.#annotations.delete(key);
    else this.#annotations.set(key, annotation);
    return traceparent ?? annotation;
  }

  set(id: string, cause: Cause): void {
    this.#unflushed.set(id, cause);
  }

  /** Gives the context of the latest traced change that has reached the record, and forgets it. */
  take(id: string): string | undefined {
    const cause = this.#unflushed.get(id);
    if (cause) this.#unflushed.delete(id);
    return cause?.traceparent;
  }

  keepOnly(isUnflushed: (id: string) => boolean): void {
    for (const id of this.#unflushed.keys()) if (!isUnflushed(id)) this.#unflushed.delete(id);
  }
}
