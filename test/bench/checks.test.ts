import { expect, test } from "vitest";
import { findProgram, tempDirectory } from "../support/index.ts";
import { apiRequestsOf } from "./api-requests.ts";
import { NODE_PEER, nodePeer, OURS, RELEASE } from "./contenders.ts";
import { checkHandled } from "./handling.ts";
import { checkHolding, hold, holdsStored } from "./holding.ts";
import { dataOf, Input, writeOf } from "./input.ts";
import { figuresOf, withFigures, withoutFigures } from "./page.ts";
import { verdicts } from "./results.ts";
import { BridgeTrial, conduct } from "./trial.ts";
import { RecordCounter } from "./wire.ts";

async function withNodePeer(work) {
  const bench = { directory: await tempDirectory(), nats: { program: await findProgram("nats-server") } };
  const input = new Input({ workspaces: 2, contracts: 2, events: 3 });
  return conduct(BridgeTrial.open(bench, input, nodePeer), input, async (trial) => {
    await trial.start();
    await work(input, trial);
  });
}

test("a run passes once every change is stored", async () => {
  await withNodePeer(async (input, trial) => {
    await trial.play(input.changeContract(input.contracts[0]));
    expect(await trial.stream.written()).toBe(16 + 4);
  });
});

test("a run fails if a change never reaches the stream", async () => {
  const run = withNodePeer((input) => input.changeEvents(input.events.slice(-1)));
  await expect(run).rejects.toThrow(/team-000001.events.render-000001.in-key-000005 is out of date/);
});

test("a run fails if the stream holds a record that the cluster does not", async () => {
  await expect(withNodePeer((input) => input.events.pop())).rejects.toThrow(/should not be in the stream/);
});

test("a target is judged on medians, and not at all without its peer", () => {
  const [toNode, toGo] = verdicts({ sustained: { [OURS]: [1, 30, 900], [NODE_PEER]: [10, 20, 21] } });
  expect(toNode).toMatchObject({ value: 1.5, met: false });
  expect(toGo).not.toHaveProperty("met");
});

test("a subscriber fails the run if it lacks an event, holds an old one or holds one too many", () => {
  const input = new Input({ workspaces: 1, contracts: 1, events: 3 });
  const holding = {};
  for (const event of input.events) hold(holding, { ...dataOf(writeOf(event)), key: event.name });
  checkHolding(holding, input.events);
  expect(() => checkHolding({}, input.events)).toThrow(/lacks bench.team-000000 in-key-000000/);
  expect(() => checkHolding(holding, input.events.slice(1))).toThrow(/should not/);
  input.changeContract(input.contracts[0]);
  expect(() => checkHolding(holding, input.events)).toThrow(/out of date/);
});

test("a reader of a real API server must hold the stored version of each event, and no other event", () => {
  const stored = (name, resourceVersion) => ({ metadata: { namespace: "a", name, resourceVersion }, spec: { n: 1 } });
  const holding = { "bench/a x": { versions: "1 17", change: { event: stored("x", "17") } } };
  expect(holdsStored(holding, [stored("x", "17")])).toBe(true);
  const others = [[], [stored("x", "7")], [stored("y", "17")], [{ ...stored("x", "17"), spec: { n: 2 } }]];
  expect(others.filter((events) => holdsStored(holding, events))).toEqual([]);
});

test("takeovers are judged by the slowest", () => {
  const verdict = verdicts({ failover: { [OURS]: [3, 6, 4] } }).find(({ isRun }) => isRun);
  expect(verdict).toMatchObject({ value: 6, met: false });
});

test("a group's time ends when its last record is first handled, and a repeat does not stand in for a record", () => {
  const handled = (name, at, gone = false) => ({ name, at, gone });
  const handlings = [handled("b", 9), handled("a", 1), handled("a", 2), handled("b", 5)];
  expect(checkHandled(handlings, ["a", "b"])).toEqual({ endedAt: 5, repeats: 2 });
  expect(() => checkHandled(handlings, ["a", "b", "c"])).toThrow(/missed 1 records, such as c/);
  expect(() => checkHandled(handlings, ["a"])).toThrow(/given b/);
  expect(() => checkHandled([handled("a", 1, true)], ["a"])).toThrow(/a gone for a/);
});

test("records are counted once, however the bytes of two connections are split and mixed", () => {
  const page = Buffer.from('[{"gone":false},{"gone":true}]');
  for (let at = 0; at <= page.length; at++) {
    const [counter, clients] = [new RecordCounter(), [{}, {}]];
    for (const part of [page.subarray(0, at), page.subarray(at)])
      for (const client of clients) counter.tap(part, client);
    expect(counter.count).toBe(4);
  }
});

test("a service account's request counts unless it is a review, even if the API server refuses it", () => {
  const metrics = `apiserver_flowcontrol_dispatched_requests_total{flow_schema="exempt",priority_level="exempt"} 900
apiserver_flowcontrol_dispatched_requests_total{flow_schema="service-accounts",priority_level="workload-low"} 7
apiserver_flowcontrol_rejected_requests_total{flow_schema="service-accounts",reason="queue-full"} 2
apiserver_request_total{code="201",resource="tokenreviews",subresource="",verb="POST"} 1
apiserver_request_total{code="201",resource="subjectaccessreviews",subresource="",verb="POST"} 3
apiserver_request_total{code="200",resource="leases",subresource="",verb="PUT"} 50`;
  expect(apiRequestsOf(metrics)).toEqual({ reviews: 4, others: 5 });
});

const EMPTY_PAGE = ["measures", "subscribers", "targets"].map((name) => `<!-- ${name} -->\n<!-- end -->`).join("\n");

function aRun(nats, values, machine = "2 cores") {
  const samples = Object.fromEntries(Object.entries(values).map(([measure, rounds]) => [measure, { [OURS]: rounds }]));
  return { machine, versions: { node: "20.1.0", nats }, size: 1, samples };
}

test("a run changes only its own figures on the page", () => {
  const page = [
    aRun("2.15.3", { sustained: [1_000, 2_000, 4_000], replay: [5], idleCpu: [0.5] }),
    aRun("2.9.10", { replay: [6], idleCpu: [0.2] }),
    aRun("2.15.3", { idleCpu: [0.1] }),
  ].reduce(withFigures, EMPTY_PAGE);
  expect(page).toMatch(/idle subscribers +\| at most 0.25 +\| 0.1 +\| 0.2 +\|/);
  expect(figuresOf(page)).toMatchObject({
    nats: "2.15.3",
    samples: { sustained: { [OURS]: [2_000, 1_000, 4_000] }, replay: { [OURS]: [5] } },
  });
  expect(withoutFigures(page)).toBe(EMPTY_PAGE);
  expect(() => withFigures(page, aRun("2.15.3", {}, "4 cores"))).toThrow(/from 2 cores/);
  expect(() => withFigures(page, { ...aRun("2.15.3", {}), size: 0.1 })).toThrow(/full size/);
});

test("a run of the groups alone fills only their table, with a column for each build", () => {
  const before = withFigures(EMPTY_PAGE, aRun("2.15.3", { sustained: [1_000], idleCpu: [0.5] }));
  const run = { ...aRun("2.15.3", {}), samples: { groupOfFour: { [OURS]: [30], [RELEASE]: [20] } } };
  const page = withFigures(`${before}\n<!-- groups -->\n<!-- end -->`, run);
  expect(page.slice(0, before.length)).toBe(before);
  expect(page).toMatch(/contractbus, nats-server 2.15.3 \| release 0.1.0, .*4 members.* \| 30 +\| 20 +\|/s);
  expect(() => withFigures(before, run)).toThrow(/needs the lines <!-- groups -->/);
});

test("a stream that did not finish gives a lower bound, which can meet the target but not miss it", () => {
  const pageAt = (seconds) =>
    withFigures(EMPTY_PAGE, aRun("2.9.10", { crowdByWatch: [seconds], crowdByStream: [90], crowdUnsynced: [7] }));
  expect(pageAt(9)).toMatch(/stream, s +\| over 90 .*at least 8 +\| over 10 +\|/s);
  expect(pageAt(18)).toContain("over 5 **undecided**");
});
