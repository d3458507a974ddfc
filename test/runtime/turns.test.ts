import { expect, test, vi } from "vitest";
import { Turns } from "../../internal/nats/services/turns.ts";
import { eventually } from "../support/eventually.ts";

const NEVER = Number.POSITIVE_INFINITY;

function setUp() {
  const probes = [];
  const turns = new Turns(() => new Promise((resolve, reject) => probes.push({ resolve, reject })));
  const given = [];
  const ask = (workspace, deadline = NEVER) =>
    turns.take(workspace, deadline).then((hasTurn) => hasTurn && given.push(workspace) > 0);
  return { probes, given, ask };
}

test("a batch gives eight turns, and the next waits for the server's answer", async () => {
  const { probes, given, ask } = setUp();
  const asked = Array.from({ length: 12 }, (_, index) => ask(`w${index}`));
  await Promise.all(asked.slice(0, 8));
  expect([given.length, probes.length]).toEqual([8, 1]);
  probes[0].resolve();
  await Promise.all(asked);
  expect([given.length, probes.length]).toEqual([12, 2]);
});

test("one workspace's many subscribers leave turns for the others", async () => {
  const { given, ask } = setUp();
  for (let count = 0; count < 100; count++) void ask("crowded");
  await ask("quiet");
  expect(given).toEqual(["crowded", "crowded", "crowded", "crowded", "quiet"]);
});

test("whoever has no turn by the deadline is told so, and a failed probe ends its batch", async () => {
  const { probes, given, ask } = setUp();
  await Promise.all([1, 2, 3, 4].map(() => ask("w")));
  expect(await ask("w", performance.now() + 20)).toBe(false);
  void ask("w");
  probes[0].reject(new Error("timeout"));
  await eventually(() => given.length === 5);
});

test("workspaces that wait share each batch, however many of one came first", async () => {
  const { probes, given, ask } = setUp();
  for (const workspace of ["a", "b", "c"])
    for (let count = 0; count < 1_000; count++) void ask(workspace, performance.now() + 5_000);
  const quiet = ask("quiet");
  probes[0].resolve();
  await quiet;
  await eventually(() => given.length === 16);
  expect(given.slice(8)).toEqual(["a", "b", "c", "quiet", "a", "b", "c", "a"]);
});

test("where one scan takes long, a batch is one turn, and lasts longer than the scan", async () => {
  const stopping = new AbortController();
  const probe = vi.fn(async () => {});
  const turns = new Turns(probe, () => 60_000, stopping.signal);
  expect(await turns.take("a", NEVER)).toBe(true);
  expect(await turns.take("b", performance.now() + 20)).toBe(false);
  expect(probe).not.toHaveBeenCalled();
  stopping.abort();
});
