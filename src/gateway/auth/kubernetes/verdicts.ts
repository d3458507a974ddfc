import { LRUCache } from "lru-cache";
import { GATEWAY_LIMITS } from "../../../../api/gateway.ts";

const MAX_VERDICTS = 50_000;

/** Keeps each verdict for `reviewMs`. Those who ask at the same time share one review, and a failure is not kept. */
export class Verdicts<Verdict> {
  readonly #kept = new LRUCache<string, Promise<Verdict>>({ max: MAX_VERDICTS, ttl: GATEWAY_LIMITS.reviewMs });
  readonly #underWay = new Map<string, Promise<Verdict>>();

  get(key: string, review: () => Promise<Verdict>): Promise<Verdict> {
    const known = this.#kept.get(key) ?? this.#underWay.get(key);
    if (known) return known;
    // A verdict's age counts from the question, so that a slow review does not make it last longer.
    const start = performance.now();
    const verdict = review();
    this.#underWay.set(key, verdict);
    const keep = () => this.#kept.set(key, verdict, { start });
    void verdict.then(keep, () => {}).then(() => this.#underWay.delete(key));
    return verdict;
  }
}
