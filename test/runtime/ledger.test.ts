import { expect, test } from "vitest";
import { GONE_DIGEST } from "../../api/messages.ts";
import { Ledger } from "../../internal/nats/integrity/ledger.ts";

test("an eviction takes records that can be written again first and gones last, of one workspace alone", () => {
  const ledger = new Ledger({ name: "s", owns: () => true });
  const put = (sequence: number, digest: string, workspace = "large") =>
    ledger.put({ workspace, topic: "contracts", name: `c${sequence}` }, sequence, digest, "uid", 0, 1_000);
  put(1, GONE_DIGEST);
  put(2, "only in the stream");
  put(3, "in memory too").record = {};
  put(4, "another's", "small");
  expect(ledger.largestWorkspace()).toEqual(["large", 3_000]);
  expect([1, 2, 3, 4].map(() => ledger.evict("large", 1))).toEqual([[3], [2], [1], []]);
  expect(ledger.largestWorkspace()).toEqual(["small", 1_000]);
  expect(new Ledger({ name: "s" }).accountsFor({ sequence: 4, ...ledger.counts })).toBe(false);
});

test("a gone that was stored before the count, though after its sequence, does not explain a lost record", () => {
  const [before, after] = [new Ledger({ name: "s" }), new Ledger({ name: "s" })];
  const address = (name) => ({ workspace: "w", topic: "contracts", name });
  before.put(address("lost"), 1, "digest", "", 0);
  for (const ledger of [before, after]) ledger.put(address("deleted"), 9, "gone", "", 0);
  expect([before, after].map((ledger) => ledger.accountsFor(before.countAt(5)))).toEqual([true, false]);
});
