import { childController } from "../async/index.ts";
import { kindText, type ServedKind } from "../kinds/kind-name.ts";
import { holdingBack } from "./hold-back.ts";
import type { Input, Projection } from "./projection.ts";
import { type Health, type ObjectChange, type Source, type Watch, type WatchSink, worstHealth } from "./source.ts";

const MIXED_SCOPES =
  "one of its kinds is namespaced and another is not, so no workspace holds both; give their CRDs one scope";

interface InputSink {
  changed(input: string, batch: readonly ObjectChange[]): void;
  healthChanged(): void;
}

/** The watch of each of a topic's inputs, and their health together. */
export class InputWatches {
  readonly #projection: Projection;
  readonly #stopping = childController();
  readonly #watches: { readonly name: string; readonly input: Input<unknown>; readonly watch: Watch }[];
  /** The optional joins' watches that have had a complete list. */
  readonly #listed = new Set<Watch>();
  readonly #found = new Map<string, ServedKind>();

  constructor(source: Source, projection: Projection, { changed, healthChanged }: InputSink) {
    const { signal } = this.#stopping;
    this.#projection = projection;
    this.#watches = Object.entries(projection.inputs).map(([name, input]) => {
      const tables: WatchSink = { changed: (batch) => changed(name, batch), healthChanged };
      const found = (kind: ServedKind): void => {
        const before = this.#found.get(name);
        this.#found.set(name, kind);
        if (!signal.aborted && (!before || kindText(before) !== kindText(kind))) projection.found?.(name, kind);
      };
      const { from, heldForMs } = input;
      const sink = { ...(heldForMs ? holdingBack(tables, heldForMs, signal) : tables), found };
      return { name, input, watch: typeof from === "function" ? from(source, sink) : source.watch(from, sink) };
    });
  }

  /** The kinds that discovery has found, by input. */
  get found(): ReadonlyMap<string, ServedKind> {
    return this.#found;
  }

  /** False until the scope of each kind that makes records is known. */
  get isClusterScoped(): boolean {
    const own = this.#watches.filter(({ input }) => input.joinedAs === undefined);
    return own.every(({ watch }) => watch.isNamespaced?.() === false);
  }

  /** Why no workspace can hold all the kinds that a record needs, if that is so. */
  get scopeProblem(): string | undefined {
    const needed = this.#watches.filter(({ input }) => !input.standalone);
    const scopes = new Map(needed.map(({ name, watch }) => [name, watch.isNamespaced?.()]));
    if (this.#projection.scopeProblem) return this.#projection.scopeProblem((input) => scopes.get(input));
    return [true, false].every((scope) => [...scopes.values()].includes(scope)) ? MIXED_SCOPES : undefined;
  }

  /** Whether the kind of an optional join has gone since it was listed. Its objects may then never be said to be deleted. */
  hasLostKind(): boolean {
    return this.#watches.some(({ input, watch }) => {
      if (!input.optional || input.joinedAs === undefined) return false;
      const health = watch.health();
      if (health.ready) this.#listed.add(watch);
      return !health.ready && health.reason === "not-installed" && this.#listed.has(watch);
    });
  }

  health(workspace?: string): Health {
    const detail = workspace === undefined ? this.scopeProblem : undefined;
    if (detail !== undefined) return { ready: false, reason: "not-served", detail };
    const needed: Health[] = [];
    let elsewhere: Health | undefined;
    for (const { input, watch } of this.#watches) {
      const health = watch.health(workspace);
      if (!health.ready && health.reason === "not-installed" && input.optional) continue;
      if (!health.ready && health.reason === "not-served" && input.standalone) elsewhere = health;
      else needed.push(health);
    }
    return elsewhere && needed.length === 0 ? elsewhere : worstHealth(needed);
  }

  relist(): void {
    for (const { watch } of this.#watches) watch.relist();
  }

  stop(): void {
    for (const { watch } of this.#watches) watch.stop();
    this.#stopping.abort();
  }
}
