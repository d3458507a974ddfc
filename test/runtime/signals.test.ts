import { setImmediate as nextTurn } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { childController } from "../../internal/async/signals.ts";
import { QueuedSubscription } from "../../internal/runtime/subscription.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { cleanUp } from "../support/index.ts";

setFlagsFromString("--expose-gc");

async function collectGarbage() {
  await nextTurn();
  runInNewContext("gc")();
  await nextTurn();
}

function subscribe(signal, feed = () => {}) {
  return new QueuedSubscription(feed, { topic: "events", workspace: "w" }, () => {}, { signal }, new Telemetry().log);
}

test.each([
  ["child that has aborted", childController, (child) => child.abort()],
  ["subscription that was closed", subscribe, (subscription) => subscription.close()],
])("a long-lived signal keeps no %s, even one that lived through a collection", async (_, open, end) => {
  const { signal } = new AbortController();
  const opened = Array.from({ length: 5 }, () => open(signal));
  const references = opened.map((each) => new WeakRef(each));
  await collectGarbage();
  await Promise.all(opened.splice(0).map(end));
  await collectGarbage();
  expect(references.filter((reference) => reference.deref())).toHaveLength(0);
  expect(signal.aborted).toBe(false);
});

test("one signal closes many subscriptions, each with many listeners, without a warning", async () => {
  const warnings = [];
  const hear = (warning) => warnings.push(warning.name);
  process.on("warning", hear);
  cleanUp(() => process.off("warning", hear));
  const controller = new AbortController();
  const feed = (_selector, _sink, signal) => {
    for (let source = 0; source < 20; source++) signal.addEventListener("abort", () => {});
  };
  const subscriptions = Array.from({ length: 20 }, () => subscribe(controller.signal, feed));
  controller.abort();
  await nextTurn();
  expect(subscriptions.every(({ signal }) => signal.aborted)).toBe(true);
  expect(warnings).toEqual([]);
});
