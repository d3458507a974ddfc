import { expect, test } from "vitest";
import { createTestBus } from "../../src/testing/index.ts";
import { setUp } from "../bus/harness.ts";
import { anEvent, closedAfter } from "../support/index.ts";

const name = "key";
const owner = { name: "render", uid: "11111111-1111-1111-1111-111111111111" };
const labelled = (labels) => (events) => events.apply({ name: "labels", labels, spec: {} });

const SCRIPT = {
  create: (events) => events.create({ name, labels: { a: "1" }, spec: { tag: "ssh", novel: [1] } }),
  "create again": (events) => events.create({ name, spec: {} }),
  "apply the same": (events) => events.apply({ name, labels: { a: "1" }, spec: { tag: "ssh", novel: [1] } }),
  "set an empty status": (events) => events.setStatus({ name }, {}),
  "set a status": (events) => events.setStatus({ name }, { phase: "Pending", message: "wait" }),
  "replace it": (events) => events.setStatus({ name }, { phase: "Received" }),
  "set it again": (events) => events.setStatus({ name }, { phase: "Received" }),
  "empty it": (events) => events.setStatus({ name }, {}),
  "apply another spec": (events) => events.apply({ name, labels: { b: "2" }, spec: { tag: "web" } }),
  "apply no labels": (events) => events.apply({ name, spec: { tag: "web" } }),
  "apply over another's labels": (events) => events.apply({ name: "theirs", labels: { own: "1" }, spec: {} }),
  "take one's own off": (events) => events.apply({ name: "theirs", spec: {} }),
  "set an owner": (events) => events.setOwner({ name }, owner),
  "set the owner again": (events) => events.setOwner({ name }, owner),
  "set the owner of another UID": (events) => events.setOwner({ name, uid: "other" }, owner),
  "set the status of another UID": (events) => events.setStatus({ name, uid: "other" }, {}),
  "set the status of nothing": (events) => events.setStatus({ name: "missing" }, {}),
  "delete another UID": (events) => events.delete({ name, uid: "other" }),
  "find it still there": (events) => events.create({ name, spec: {} }),
  delete: (events) => events.delete({ name }),
  "delete again": (events) => events.delete({ name }),
  "apply anew": (events) => events.apply({ name, spec: {} }),
  "delete with a finalizer": (events) => events.delete({ name: "theirs" }),
  "find it marked": (events) => events.create({ name: "theirs", spec: {} }),
  "create with everything": (events) =>
    events.create({
      name: "full",
      owner,
      annotations: { "Example.com/a": "" },
      spec: {},
      status: { phase: "Pending" },
    }),
  "apply no annotations": (events) => events.apply({ name: "full", spec: {} }),
  "create with an empty status": (events) => events.create({ name: "empty", annotations: {}, spec: {}, status: {} }),
  "give the bus's own annotation": (events) =>
    events.create({ name: "own", annotations: { "contractbus/status-follows": new Date().toISOString() }, spec: {} }),
  "find it at once": async (events) => (await events.waitFor((change) => change.name === "own")).event,
  "a bad name": (events) => events.create({ name: "Key", spec: {} }),
  "a bad spec": (events) => events.create({ name: "bad", spec: { tag: 1 } }),
  "too much": (events) => events.create({ name: "big", spec: { ciphertext: "x".repeat(300_000) } }),
  "good labels": labelled({ "example.com/a_b": "", c: "x".repeat(63) }),
  "a long label": labelled({ c: "x".repeat(64) }),
  "a label with a space": labelled({ c: "a b" }),
  "a bad label prefix": labelled({ "Example/c": "a" }),
  "an empty label key": labelled({ "": "a" }),
};

/** Each step's outcome, with UIDs and versions numbered in the order in which they first appear. */
async function play({ events }) {
  const seen = { uid: [], resourceVersion: [] };
  const numbered = (field, value) => {
    if (field in seen && !seen[field].includes(value)) seen[field].push(value);
    return field in seen ? seen[field].indexOf(value) : field.endsWith("Timestamp") ? "a time" : value;
  };
  const outcomes = {};
  for (const [step, write] of Object.entries(SCRIPT)) {
    const outcome = await write(events).then(
      (event) => ({ event }),
      ({ name, code, event }) => ({ name, code, event }),
    );
    outcomes[step] = JSON.parse(JSON.stringify(outcome, numbered));
  }
  return outcomes;
}

test("each write has the result, or the error, that it has on a real API server", async () => {
  const real = await setUp("embedded");
  const memory = closedAfter(createTestBus()).workspace(real.workspace);
  const theirs = anEvent("theirs", undefined, { metadata: { labels: { team: "a" }, finalizers: ["example.com/x"] } });
  await real.admin.create(theirs);
  memory.put(theirs);

  const outcomes = await play(memory);
  expect(outcomes).toEqual(await play(real.ws));
  expect(new Set(Object.values(outcomes).map(({ code }) => code))).toEqual(
    new Set([undefined, "already-exists", "conflict", "not-found", "invalid", "too-large"]),
  );
});
