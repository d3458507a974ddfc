import { expect, test } from "vitest";
import { findProgram, tempDirectory } from "../support/index.ts";
import { NODE_PEER, nodePeer, OURS } from "./contenders.ts";
import { Input } from "./input.ts";
import { verdicts } from "./results.ts";
import { BridgeTrial, conduct } from "./trial.ts";

async function withNodePeer(work) {
  const bench = { directory: await tempDirectory(), nats: [{ program: await findProgram("nats-server") }] };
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
