import { expect, test } from "vitest";
import { tenantPatch, tenantReadings } from "../../internal/topics/cache/status/tenant-status.ts";
import { snapshot, tenant } from "./builders.ts";

const at = (hour) => `2026-03-01T0${hour}:00:00Z`;

function patches(tenants, entries, hour = 1) {
  const rows = Object.entries(entries).map(([tenantId, indexEntries]) => ({ tenantId, indexEntries }));
  const readings = [...tenantReadings(tenants, snapshot({ tenants: rows }))];
  return readings.map(([each, reading]) => tenantPatch(each, reading, new Date(at(hour))));
}

const verdicts = ({ conditions }) => conditions.map(({ type, status, reason }) => `${type} ${status} ${reason}`);

test.each([
  [undefined, 9, "False NoQuota", "no index-entry quota configured"],
  [9, 9, "False WithinBudget", "index entries within budget 9"],
  [9, 10, "True OverEntryBudget", "index entries 10 exceed budget 9"],
  [0, 1, "True OverEntryBudget", "index entries 1 exceed budget 0"],
])("a budget of %s with %d entries makes QuotaExceeded %s", (budget, entries, verdict, message) => {
  const [patch] = patches([tenant("shop", "main", "acme", budget)], { acme: entries, main: 1000 });
  expect(patch.indexEntries).toBe(entries);
  expect(verdicts(patch)).toEqual(["Ready True Observed", `QuotaExceeded ${verdict}`]);
  expect(patch.conditions[1].message).toBe(message);
});

test("a tenant that the snapshot does not name is an observed 0, and Ready", () => {
  const [patch] = patches([tenant("shop", "main", "acme", 0)], {});
  expect(patch.indexEntries).toBe(0);
  expect(verdicts(patch)).toEqual(["Ready True Observed", "QuotaExceeded False WithinBudget"]);
});

test("the first tenant with a quota, by namespace and name, shadows every other of its tenantID", () => {
  const all = [tenant("a-b", "a", "acme", 1), tenant("a", "z", "acme", 1), tenant("a", "y", "acme", 5)];
  const [later, sibling, owner, quotaless] = patches([...all, tenant("a", "a", "acme")], { acme: 3 });
  expect(verdicts(owner)).toEqual(["Ready True Observed", "QuotaExceeded False WithinBudget"]);
  for (const shadowed of [later, sibling, quotaless]) {
    expect(shadowed.indexEntries).toBe(3);
    expect(verdicts(shadowed)).toEqual(["Ready False DuplicateTenantID", "QuotaExceeded False NotEffective"]);
    expect(shadowed.conditions.map(({ message }) => message)).toEqual([
      'spec.tenantID "acme" is also declared by CacheTenant a/y, which is the effective owner; this CacheTenant is ignored',
      'not the effective owner of tenantID "acme" (CacheTenant a/y is)',
    ]);
  }
});

test("duplicates of which none has a quota shadow nothing", () => {
  const both = patches([tenant("a", "x", "acme"), tenant("b", "x", "acme")], {});
  expect(both.map((patch) => verdicts(patch)[0])).toEqual(["Ready True Observed", "Ready True Observed"]);
});

test("a transition time moves only when the condition flips, on or back off", () => {
  const acme = tenant("shop", "main", "acme", 5);
  const history = [1, 2, 6, 7, 0].map((entries, hour) => {
    [acme.status] = patches([acme], { acme: entries }, hour);
    return acme.status.conditions.map(({ status, lastTransitionTime }) => [status, lastTransitionTime]);
  });
  expect(history.map(([ready]) => ready)).toEqual(Array(5).fill(["True", at(0)]));
  expect(history.map(([, quota]) => quota)).toEqual([
    ["False", at(0)],
    ["False", at(0)],
    ["True", at(2)],
    ["True", at(2)],
    ["False", at(4)],
  ]);
});

test("a current status needs no patch until the generation moves, and another writer's condition stays", () => {
  const billed = { type: "Billed", status: "True", reason: "Paid", message: "", lastTransitionTime: at(0) };
  const acme = { ...tenant("shop", "main", "acme"), status: { conditions: [billed] } };
  acme.metadata.generation = 1;
  acme.status = { ...patches([acme], {})[0], novel: true };
  expect(patches([acme], {}, 2)).toEqual([undefined]);
  acme.metadata.generation = 2;
  expect(patches([acme], {}, 2)).toMatchObject([
    { observedGeneration: 2, conditions: [billed, { observedGeneration: 2 }, { observedGeneration: 2 }] },
  ]);
});
