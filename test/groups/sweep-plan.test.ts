import { describe, expect, it, vi } from "vitest";
import { matchesFilter } from "../../api/subjects.ts";
import { ReceiptStore } from "../../internal/nats/publish/receipt-store.ts";
import { planSweep } from "../../internal/nats/publish/sweep-plan.ts";
import { subjects } from "../bus/harness.ts";

const { signal } = new AbortController();

function aGone(sequence: number, workspace = "w", category = "c") {
  return { workspace, topic: "events", category, name: `e${sequence}`, sequence, storedAt: sequence };
}

/** A group with no member running, whose floor is held by one record. */
function aGroup(name: string, filter_subject: string, floor: number) {
  return {
    name,
    created: new Date(0).toISOString(),
    config: { filter_subject, ack_policy: "explicit" },
    num_ack_pending: 1,
    ack_floor: { stream_seq: floor },
    delivered: { stream_seq: 1e9 },
  };
}

const isAtWork = ({ num_waiting }) => num_waiting > 0;

describe("a sweep's plan", () => {
  it("reads each group a few times however many gones there are, and yields", async () => {
    let reads = 0;
    const counting = { get: (group, field) => ++reads && group[field] };
    const filter = subjects.stateFilter({ workspace: "w", topic: "events" });
    const consumers = Array.from({ length: 300 }, (_, index) => new Proxy(aGroup(`g${index}`, filter, 0), counting));
    const gones = Array.from({ length: 100_000 }, (_, index) => aGone(index + 2));
    let [turns, clock] = [0, 0];
    const countTurn = () => {
      turns++;
      next = setImmediate(countTurn);
    };
    let next = setImmediate(countTurn);
    // Each step of a loop reads the clock once, so a slice is 5,000 steps on any machine.
    const now = vi.spyOn(performance, "now").mockImplementation(() => ++clock / 1_000);
    const receiptsOf = ({ name }) => [[2, name === "g7" ? 60_001 : 100_001]];
    const plan = await planSweep({ subjects, gones, consumers, receiptsOf, isAtWork, expiredAt: 0 }).finally(() => {
      now.mockRestore();
      clearImmediate(next);
    });
    expect(plan.due).toHaveLength(60_000);
    expect(reads).toBeLessThan(10 * consumers.length);
    expect(turns).toBeGreaterThan(50);
  });

  it("agrees with asking each group about each gone", async () => {
    let seed = 1;
    const below = (limit: number) => {
      seed = (seed * 48_271) % 2_147_483_647;
      return seed % limit;
    };
    const filters = [">", "*.events.>", "w0.>", "w0.events.>", "w1.events.c0.*", "*.events.c1.*", "w1.contracts.>"];
    for (let round = 0; round < 300; round++) {
      const gones = Array.from({ length: 30 }, (_, index) => aGone(30 - index, `w${below(2)}`, `c${below(2)}`));
      const store = new ReceiptStore();
      const groups = Array.from({ length: below(5) }, (_, index) => {
        const group = aGroup(`g${index}`, `contractbus.state.${filters[below(filters.length)]}`, below(20));
        const ranges = Array.from({ length: below(8) }, () => 1 + below(30)).map((first) => [first, first + below(8)]);
        store.add(undefined, group.name, ranges);
        const awaits = (gone) =>
          matchesFilter(subjects.state(gone), group.config.filter_subject) &&
          gone.sequence > group.ack_floor.stream_seq &&
          !ranges.some(([first, last]) => first <= gone.sequence && gone.sequence <= last);
        return { ...group, awaits };
      });
      const expiredAt = below(20);
      const receiptsOf = ({ name }) => store.rangesOf(undefined, name);
      const { due, lapsed } = await planSweep({ subjects, gones, consumers: groups, receiptsOf, isAtWork, expiredAt });
      const isExpired = ({ storedAt }) => storedAt <= expiredAt;
      expect(new Set(due)).toEqual(
        new Set(gones.filter((gone) => isExpired(gone) || !groups.some(({ awaits }) => awaits(gone)))),
      );
      expect(new Set(lapsed)).toEqual(new Set(groups.filter(({ awaits }) => gones.filter(isExpired).some(awaits))));
    }
  });
});

describe("the leader's receipts", () => {
  it("count only for the workspace and the consumer that they came with", () => {
    const store = new ReceiptStore();
    store.add("a", "g", [
      [4, 5],
      [1, 3],
      [9, 9],
    ]);
    expect([...store.rangesOf("a", "g")].flat()).toEqual([1, 5, 9, 9]);
    expect([store.rangesOf("b", "g"), store.rangesOf(undefined, "g")]).toEqual([[], []]);
    expect(store.rangesOf("a", "other")).toEqual([]);
  });

  it("are bounded, at the cost of the workspace that holds the most", () => {
    const store = new ReceiptStore(100_000);
    const ranges = Array.from({ length: 1_000 }, (_, index) => [2 * index + 1, 2 * index + 1]);
    store.add("early", "g", [[1, 2]]);
    for (let index = 0; index < 100; index++) store.add("busy", `g${index}`, ranges);
    store.add("late", "g", ranges);
    expect(store.bytes).toBeLessThanOrEqual(100_000);
    expect([...store.rangesOf("early", "g")]).toEqual([[1, 2]]);
    expect([...store.rangesOf("late", "g")]).toEqual(ranges);
  });

  it("go with their gones", async () => {
    const store = new ReceiptStore();
    store.add("a", "g", [
      [1, 3],
      [5, 7],
      [9, 9],
    ]);
    await store.prune([aGone(4), aGone(7)], signal);
    expect([...store.rangesOf("a", "g")]).toEqual([[5, 7]]);
    await store.prune([], signal);
    expect(store.bytes).toBe(0);
  });
});
