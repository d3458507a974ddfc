import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../api/errors.ts";
import { kindText, type ServedKind } from "../../internal/kinds/kind-name.ts";
import type { KubeSource } from "../../internal/kube/kube-source.ts";
import { type Input, type Projection, queryOf } from "../../internal/runtime/projection.ts";
import type { ServedSource } from "../../internal/runtime/served-source.ts";
import {
  type DeclaredOptions,
  declaredTopics,
  type TopicDeclaration,
} from "../../internal/topics/declared/declaration.ts";
import { declaredProjection, MAIN_INPUT } from "../../internal/topics/declared/projection.ts";

interface Topic {
  readonly name: string;
  readonly declaration: TopicDeclaration;
  readonly projection: Projection;
  /** By input: how its kind differs from what the declaration expects. */
  readonly warnings: Map<string, readonly string[]>;
}

/** Keeps one source's declared topics in step with the settings, and with what its discovery says of their kinds. */
export class DeclaredTopics {
  readonly #served: ServedSource<KubeSource>;
  readonly #builtIn: readonly Projection[];
  /** By the entry of `kinds`. */
  #plurals: ReadonlyMap<string, string> = new Map();
  #topics: ReadonlyMap<string, Topic> = new Map();
  #options: DeclaredOptions = {};

  constructor(served: ServedSource<KubeSource>) {
    this.#served = served;
    this.#builtIn = served.projections;
  }

  /** Throws a UsageError if `declare` would. */
  check(options: DeclaredOptions): void {
    declaredTopics(options, this.#plurals);
  }

  /** Serves these from now on. A topic whose declaration is the same goes on undisturbed. */
  declare(options: DeclaredOptions, plurals = this.#plurals): void {
    const before = this.#topics;
    const topics = Array.from(declaredTopics(options, plurals), ([name, declaration]) => {
      const known = before.get(name);
      return known && isDeepStrictEqual(known.declaration, declaration) ? known : this.#open(name, declaration);
    });
    this.#options = options;
    this.#plurals = plurals;
    this.#topics = new Map(topics.map((topic) => [topic.name, topic]));
    for (const old of before.values()) if (!topics.includes(old)) this.#served.report(old.name, undefined);
    this.#served.replace([...this.#builtIn, ...topics.map(({ projection }) => projection)]);
  }

  #open(name: string, declaration: TopicDeclaration): Topic {
    const found = (input: string, kind: ServedKind): void => void this.#found(topic, input, kind);
    const projection = { ...declaredProjection(name, declaration), found };
    const topic: Topic = { name, declaration, projection, warnings: new Map() };
    return topic;
  }

  async #found(topic: Topic, input: string, kind: ServedKind): Promise<void> {
    const { name, declaration, projection } = topic;
    const isNamedByKind = !Object.hasOwn(this.#options.declare ?? {}, name);
    if (input === MAIN_INPUT && isNamedByKind && kind.plural !== name) {
      try {
        return this.declare(this.#options, new Map(this.#plurals).set(declaration.from, kind.plural));
      } catch (error) {
        return this.#warn(topic, input, [messageOf(error)]);
      }
    }
    const { source, telemetry } = this.#served;
    const unchecked = (error: unknown): void =>
      telemetry.log.info({ topic: name, cause: messageOf(error) }, "cannot check the paths against the kind's schema");
    this.#warn(topic, input, await mismatchesOf(source, projection.inputs[input] as Input<unknown>, kind, unchecked));
  }

  #warn(topic: Topic, input: string, warnings: readonly string[]): void {
    if (this.#topics.get(topic.name) !== topic) return;
    const before = topic.warnings.get(input) ?? [];
    for (const warning of warnings.filter((each) => !before.includes(each)))
      this.#served.telemetry.log.warn({ topic: topic.name }, warning);
    topic.warnings.set(input, warnings);
    this.#served.report(topic.name, [...topic.warnings.values()].flat().join("; ") || undefined);
  }
}

/** Says how a kind differs from what an input expects of it. `unchecked` is told why its schema cannot be read. */
export async function mismatchesOf(
  source: KubeSource,
  input: Input<unknown>,
  kind: ServedKind,
  unchecked: (error: unknown) => void,
): Promise<string[]> {
  const { paths = [] } = input;
  const wanted = queryOf(input)?.kind;
  const isOtherVersion = (wanted?.version ?? kind.version) !== kind.version;
  const ofPaths = paths.length > 0 ? await source.pathProblems?.(kind, paths).catch(unchecked) : undefined;
  return [
    ...(isOtherVersion ? [`${wanted?.text} is not served, so ${kindText(kind)} is read`] : []),
    ...(ofPaths ?? []),
  ];
}
