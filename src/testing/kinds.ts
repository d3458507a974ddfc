import { messageOf, UsageError } from "../../api/errors.ts";
import { apiVersionOf, isObjectName } from "../../api/kubernetes.ts";
import { isAnyName } from "../../api/subjects.ts";
import { type Input, type Projection, queryOf } from "../../internal/runtime/projection.ts";
import type { Query } from "../../internal/runtime/source.ts";
import { isOfKind, type StoredObject, selects, type TestObject } from "./memory-source.ts";

/** The kinds that the topics read. A real bus would log a bad object and go on; a test bus throws, to show the typo. */
export class Kinds {
  readonly #inputs: readonly (readonly [Query, Input<unknown>])[];

  constructor(projections: readonly Projection[]) {
    const inputs = projections.flatMap(({ inputs }) => Object.values(inputs));
    this.#inputs = inputs.flatMap((input) => {
      const query = queryOf(input);
      return query ? [[query, input] as const] : [];
    });
  }

  /** It is `v1` of the group if the settings give no version. Throws a UsageError if no topic reads the kind. */
  apiVersionOf(object: Pick<TestObject, "kind" | "apiVersion">): string {
    const [query] = this.#inputs.find(([each]) => isOfKind(each, object)) ?? [];
    if (query) return apiVersionOf({ ...query.resource, version: query.resource.version || "v1" });
    const known = [...new Set(this.#inputs.map(([{ resource }]) => resource.kind))].sort().join(", ");
    throw new UsageError(`no topic reads the kind ${JSON.stringify(object.kind)}; the kinds are ${known}`);
  }

  check(object: StoredObject): void {
    const { kind, metadata } = object;
    const isDeclaredOnly = this.#inputs.every(([query]) => query.kind || !isOfKind(query, object));
    try {
      if (isDeclaredOnly && !isAnyName(metadata.name)) throw new TypeError("a name has no / or %");
      if (!isDeclaredOnly && !isObjectName(metadata.name))
        throw new TypeError("a name has lower-case letters, digits, - and . only");
      for (const [query, input] of this.#inputs) if (selects(query, object)) input.read(object);
    } catch (error) {
      throw new UsageError(`cannot put ${kind} ${JSON.stringify(metadata.name)}: ${messageOf(error)}`);
    }
  }
}
