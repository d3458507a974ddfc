// The parts of the console that need no browser.
import fc from "fast-check";
import { afterEach, expect, it, vi } from "vitest";
import { LiveRecords } from "../../src/console/data/live-records.ts";
import { withReport } from "../../src/console/screens/overview/history.ts";
import { relationsOf } from "../../src/console/screens/record/relations.ts";
import { snippetsOf } from "../../src/console/screens/record/snippet-texts.ts";
import { runProgram } from "../support/index.ts";

afterEach(() => void vi.useRealTimers());

const workspace = "eu-1/team-a";
const objectOf = (kind: string, name: string, more = {}) => ({
  apiVersion: "v1",
  kind,
  metadata: { name, uid: "u" },
  ...more,
});

it("lists what a plain sort would, after any changes, moves, deletions and searches", () => {
  vi.useFakeTimers();
  const name = fc.constantFrom("e", "e-1", "e.2", "f", "g");
  const step = fc.oneof(
    fc.record({
      name,
      contractName: fc.constantFrom("a", "a-b", "b", ""),
      phase: fc.constantFrom("Pending", "Failed"),
    }),
    fc.record({ name, gone: fc.constant(true) }),
    fc.record({ search: fc.constantFrom("", "FAILED", "failed a-b") }),
    fc.record({ waitMs: fc.constantFrom(100, 2_000) }),
  );
  fc.assert(
    fc.property(fc.array(step, { maxLength: 40, size: "max" }), (steps) => {
      const records = new LiveRecords({ workspace, topic: "events" });
      records.status([{ type: "synced" }]);
      const held = new Map();
      let words = [];
      for (const { name, gone = false, contractName, phase, search, waitMs } of steps) {
        if (waitMs) vi.advanceTimersByTime(waitMs);
        else if (search !== undefined) {
          records.search(search);
          words = search.toLowerCase().split(" ");
        } else {
          const [key, event] = [`${workspace} ${name}`, objectOf("ContractEvent", name, { status: { phase } })];
          records.put({ key, read: () => ({ key, workspace, name, gone, contractName, event, contract: null }) });
          if (gone) held.delete(name);
          else held.set(name, { name, contractName, text: `${contractName} ${phase}`.toLowerCase() });
        }
      }
      vi.runAllTimers();
      const found = [...held.values()].filter(({ text }) => words.every((word) => text.includes(word)));
      const expected = ["a", "a-b", "b", ""].flatMap((contract) => {
        const names = found.filter(({ contractName }) => contractName === contract).map(({ name }) => name);
        return names.length > 0 ? [`${contract}: ${names.length}`, ...names.sort()] : [];
      });
      const { lines, total, matches } = records.snapshot();
      expect(lines.map((line) => line.id ?? `${line.contract}: ${line.listed}`)).toEqual(expected);
      expect([total, matches]).toEqual([held.size, found.length]);
    }),
  );
});

it("does not show a change's trace context as a field of its record", () => {
  const records = new LiveRecords({ workspace, topic: "contracts" });
  const data = { workspace, name: "c", gone: false, contract: objectOf("ComputeContract", "c") };
  const [key, traceparent] = [`${workspace} c`, "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"];
  records.put({ key, read: () => ({ key, ...data, traceparent }) });
  expect(JSON.parse(records.find(workspace, "c").state.json)).toEqual(data);
});

it("gives no rate across a new term, a repair or a gap, and no figure for a topic that is not known", () => {
  let history;
  const rateAfter = (time: number, term: number, countedMs: number, changes: number) => {
    const topics = [
      { topic: "events", state: "synced", records: 7, changes },
      { topic: "contracts", state: "starting", records: 0, changes: 0 },
    ];
    history = withReport(history, { leader: "l", term, countedMs, topics, problems: {} }, time);
    expect([...history.samples.at(-1).records]).toEqual([["events", 7]]);
    return history.samples.at(-1).rates.get("events");
  };
  expect([rateAfter(0, 1, 1_000, 10), rateAfter(2, 1, 3_000, 30), rateAfter(4, 1, 5_000, 30)]).toEqual([
    undefined,
    10,
    5,
  ]);
  expect([rateAfter(5, 2, 9_000, 90), rateAfter(6, 2, 500, 99), rateAfter(7, 2, 1_500, 100)]).toEqual([
    undefined,
    undefined,
    1,
  ]);
  expect(rateAfter(60, 2, 54_500, 100)).toBeUndefined();
  expect(history.samples.at(-2).records.size).toBe(0);
  rateAfter(1_000, 2, 994_500, 100);
  expect(history.samples).toHaveLength(1);
});

it("links a joined object or an owner to the topic of its kind, in the cluster's workspace if it has no namespace", () => {
  const ownerReferences = [{ apiVersion: "apps/v1beta1", kind: "ReplicaSet", name: "web", uid: "u" }];
  const object = { ...objectOf("Pod", "web-1"), metadata: { name: "web-1", ownerReferences } };
  const joined = { node: objectOf("Node", "n1"), secrets: [objectOf("Secret", "s")], account: null };
  const topics = [
    { name: "nodes", kinds: ["v1/Node"], clusterScoped: true },
    { name: "others", kinds: ["example.com/v1/ReplicaSet"] },
    { name: "sets", kinds: ["apps/v1/ReplicaSet"] },
  ];
  const relations = relationsOf("pods", { workspace, name: "web-1", gone: false, object, joined }, topics);
  expect(relations.map(({ role, to }) => [role, to && `${to.workspace} ${to.topic} ${to.record}`])).toEqual([
    ["node", "eu-1 nodes n1"],
    ["secrets", undefined],
    ["account", undefined],
    ["Owner", "eu-1/team-a sets web"],
  ]);
});

it("gives a shell a record's name as one word, whatever is in it", async () => {
  const name = `it's "$HOME" \`pwd\`; *`;
  const target = { url: "https://bus.example", workspace, topic: "roles", name, id: name, needsToken: false };
  const { curl, kubectl } = Object.fromEntries(snippetsOf(target));
  const wordsOf = async (line: string) => (await runProgram("sh", ["-c", `printf '%s\\n' ${line}`])).stdout.split("\n");
  expect(await wordsOf(kubectl)).toContain(`roles.contractbus/${name}`);
  expect(await wordsOf(curl)).toContain(
    `https://bus.example/v1/workspaces/eu-1%2Fteam-a/roles/${encodeURIComponent(name)}`,
  );
});
