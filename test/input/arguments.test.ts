// What each call does with an argument that it cannot use, on the three kinds of bus.
import { beforeAll, describe, expect, it } from "vitest";
import { UsageError } from "../../src/index.ts";
import { createTestBus } from "../../src/testing/index.ts";
import { setUp, streamOf, subjects } from "../bus/harness.ts";
import { closedAfter, eventually, uniqueName } from "../support/index.ts";

const nothing = () => {};
const spec = { tag: "ssh" };

async function refusal(call: () => unknown): Promise<string> {
  const error = await (async () => void (await call()))().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  return error.message;
}

function inMemory(options?) {
  const client = closedAfter(createTestBus(options));
  return { client, ws: client.workspace("eu-1/team-a") };
}

describe.each(["embedded", "remote", "in memory"])("a bus that is %s", (mode) => {
  let ws, client, nats;
  beforeAll(async () => {
    ({ ws, client, nats } = mode === "in memory" ? inMemory() : await setUp(mode, { allowWrites: true }));
  });

  it.each([
    ['"grup": did you mean group?', () => ws.events.observe(nothing, { grup: "g" })],
    ['"contarct": did you mean contract?', () => ws.events.list({ contarct: "x" })],
    ['"timeout": did you mean timeoutMs?', () => ws.contracts.get("Not A Name", { timeout: 5 })],
    ['"group": the keys are contract, signal', () => ws.events.watch({ group: "g" })],
    ['"timeoutMs"', () => ws.events.waitFor(() => true, { timeoutMs: 5, signal: AbortSignal.abort() })],
    ['"singal": did you mean signal?', () => client.workspaces("**").names({ singal: 1, timeoutMs: 1 })],
    ['"debounce": did you mean debounceMs?', () => ws.workers.snapshots({ debounce: 5 })],
    ['"onStatsu": did you mean onStatus?', () => ws.engines.registry({ onStatsu: nothing })],
    ['"namspace": did you mean namespace?', () => ws.workers.endpoints({ namspace: "a" })],
    ['"timeout": did you mean timeoutMs?', () => ws.workers.models().list({ timeout: 5 })],
    ['"sginal": did you mean signal?', () => ws.workers.eventSources().watch({ sginal: 1 })],
    ['"ownerReferences"', () => ws.events.create({ name: "e", spec, ownerReferences: [] })],
    ['"lables": did you mean labels?', () => ws.events.apply({ name: "e", spec, lables: {} })],
    ['"status"', () => ws.events.apply({ name: "e", spec, status: {} })],
    ['"ifVersion"', () => ws.events.create({ name: "e", spec, ifVersion: "1" })],
    ['"ifVersion"', () => ws.events.setOwner({ name: "e", uid: "u", ifVersion: "1" }, { name: "c", uid: "u" })],
    ['"ifVerison": did you mean ifVersion?', () => ws.events.delete({ name: "e", ifVerison: "1" })],
    ['"UID": did you mean uid?', () => ws.events.create({ name: "e", spec, owner: { name: "c", UID: "u" } })],
    ['"uid"', () => ws.events.apply({ name: "e", spec, uid: "u" })],
    ['"uuid": did you mean uid?', () => ws.events.delete({ name: "e", uuid: "u" })],
    ['"namespace"', () => ws.events.delete({ name: "e", namespace: "other" })],
    ['"workspace"', () => ws.events.delete({ name: "e", uid: "u", workspace: "other/one" })],
    ['"resourceVersion"', () => ws.events.setStatus({ name: "e", resourceVersion: "1" }, {})],
    ['"UID": did you mean uid?', () => ws.events.setOwner({ name: "e" }, { name: "c", UID: "u" })],
  ])("refuses the unknown key %s", async (message, call) => {
    expect(await refusal(call)).toContain(`unknown key ${message}`);
  });

  it.each([
    ["options.onError must be a function", () => ws.events.observe(nothing, { onError: "log" })],
    ["options.group must be a group's name", () => ws.events.observe(nothing, { group: "" })],
    ["options.signal must be an AbortSignal", () => ws.events.watch({ signal: new AbortController() })],
    ["options.timeoutMs must be", () => ws.events.list({ timeoutMs: "5000" })],
    ["options must be a mapping", () => ws.events.list("render-07")],
    ["options must be a mapping", () => ws.events.watch(AbortSignal.abort())],
    ['"dryRun" would be ignored', () => ws.events.create({ name: "e", spec }, { dryRun: true })],
    ['"uid" would be ignored', () => ws.events.delete({ name: "e" }, { uid: "u" })],
    ["contract.kind must be", () => ws.events.setOwner({ name: "e" }, { kind: "ConfigMap", name: "c", uid: "u" })],
    [
      "event.owner.kind must be",
      () => ws.events.apply({ name: "e", spec, owner: { kind: "Pod", name: "c", uid: "u" } }),
    ],
    ["query.component must be text", () => ws.workers.endpoints({ component: ["a"] })],
  ])("says that %s", async (message, call) => {
    expect(await refusal(call)).toContain(message);
  });

  it("takes a whole metadata, a change, an owner reference and the value that an event was made from", async () => {
    const draft = { name: uniqueName(), labels: { a: "1" }, spec };
    const { metadata } = await ws.events.create(draft);
    const change = await ws.events.waitFor(({ name }) => name === draft.name, { group: undefined });
    expect((await ws.events.apply({ ...metadata, spec: { tag: "vnc" } })).spec.tag).toBe("vnc");
    expect((await ws.events.setStatus(change, { phase: "Pending" })).status.phase).toBe("Pending");
    const owner = { apiVersion: "socialweb.computer/v1alpha1", kind: "ComputeContract", name: "c", uid: "u" };
    expect((await ws.events.setOwner(metadata, owner)).metadata.ownerReferences).toEqual([owner]);
    await Promise.all([{ ...draft, namespace: metadata.namespace, workspace: ws.name }].map(ws.events.delete));
    await eventually(async () => (await ws.events.get(draft.name, new AbortController())) === undefined);
  });

  if (mode !== "remote") return;

  it("names the unknown field of a request, before the one that is missing", async () => {
    const { connection } = await streamOf(nats);
    const ask = async (subject, body) =>
      (await connection.request(subject, JSON.stringify(body), { timeout: 15_000 })).json();
    expect((await ask(subjects.command(ws.name, "delete"), { nmae: "e" })).error).toEqual({
      code: "invalid",
      message: 'unknown key "nmae": did you mean name?',
    });
    const owned = await ask(subjects.command(ws.name, "set-owner"), { name: "e", contract: { name: "c", uuid: "u" } });
    expect(owned.error.message).toBe('contract: unknown key "uuid": did you mean uid?');
    const explained = await ask(subjects.explain(ws.name, "events"), { name: "e", topic: "contracts" });
    expect(explained.error).toContain('unknown key "topic"');
    const forgotten = await ask(subjects.sourceForget("shared"), { topics: ["cache"], dry_run: true });
    expect(forgotten.error).toContain('unknown key "dry_run": did you mean dryRun?');
  });
});

describe("engine callbacks", () => {
  class Router {
    masters = [];
    onMasterChanged(master) {
      this.masters.push(master);
    }
  }
  class Misspelt extends Router {
    onRemove() {}
  }

  it.each([
    [{ onAdd: nothing }, 'callbacks has the unknown key "onAdd": did you mean onAdded?'],
    [new Misspelt(), 'callbacks has the unknown key "onRemove": did you mean onRemoved?'],
    [{ onAdded: true }, "callbacks.onAdded must be a function"],
    [nothing, "callbacks must be a mapping of keys to values"],
  ])("are refused as %o", async (callbacks, message) => {
    const registry = await inMemory().ws.engines.registry();
    expect(await refusal(() => registry.observe(callbacks))).toBe(message);
  });

  it("may be the methods of a class that has state of its own", async () => {
    const registry = await inMemory().ws.engines.registry();
    await expect(registry.observe(new Router()).synced).resolves.toBeUndefined();
  });
});

describe("an observer's result", () => {
  async function errorsFrom(observer) {
    const { ws } = inMemory();
    await ws.events.create({ name: "e", spec });
    const errors = [];
    await ws.events.observe(observer, { onError: (error) => errors.push(error.message) }).synced;
    return errors;
  }

  it.each([new Map(), 7, null, [1], { name: "e" }, { requeueAfterMs: undefined }, { requeue: false }])(
    "may be %o",
    async (result) => {
      expect(await errorsFrom(() => result)).toEqual([]);
    },
  );

  it.each([
    [{ requeueAfter: 5 }, `the observer's result has the unknown key "requeueAfter": did you mean requeueAfterMs?`],
    [{ requeueAfterMs: "5s" }, "the observer's requeueAfterMs must be a number of milliseconds"],
  ])("fails the attempt as %o", async (result, message) => {
    expect(await errorsFrom(async () => result)).toEqual([message]);
  });
});

it.each([
  ['unknown key "contractField": did you mean contractFields?', () => inMemory({ contractField: [] })],
  ["did you mean container?", () => inMemory({ workersMode: "containers" })],
  ["options.contractFields must be a list", () => inMemory({ contractFields: "spec.agent" })],
  ["did you mean source-down?", () => inMemory().ws.markStale("sourceDown")],
  ["segments must be a list", () => inMemory().ws.setMooncakeSegments("10.0.0.5:17777")],
  ["object.metadata must be", () => inMemory().ws.put({ kind: "Pod", name: "p" })],
  ["name must be text", () => inMemory().ws.delete("Pod", { name: "p" })],
])("the test bus's own calls say: %s", async (message, call) => {
  expect(await refusal(call)).toContain(message);
});
