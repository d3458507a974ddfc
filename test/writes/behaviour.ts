import { beforeAll, expect, it } from "vitest";
import { AlreadyExistsError, CommandError } from "../../src/client/index.ts";
import { setUp } from "../bus/harness.ts";
import { aContract, anEvent, eventually, freshWorkspace, uniqueName } from "../support/index.ts";

export const aSpec = (more = {}) => anEvent("any", "render", { spec: more }).spec;

/** The code of the CommandError that a write fails with. */
export async function codeOf(write: Promise<unknown>): Promise<string> {
  const error = await write.then(
    () => undefined,
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(CommandError);
  return error.code;
}

/** What writes do on any source, embedded or remote. `place` gives a workspace and an admin who writes in it. */
export function behavesAsWrites(place: () => { ws; admin }) {
  const fresh = () => {
    const { ws, admin } = place();
    const name = uniqueName("event");
    return { events: ws.events, admin, name, stored: () => admin.get(anEvent(name)) };
  };

  it("lets one of several racers create an event, and shows the others what it made", async () => {
    const { events, name, stored } = fresh();
    const results = await Promise.allSettled(
      ["a", "b", "c", "d"].map((tag) => events.create({ name, labels: { tag }, spec: aSpec({ tag }) })),
    );
    const winners = results.flatMap(({ value }) => value ?? []);
    expect(winners).toHaveLength(1);
    expect(winners[0].metadata.managedFields).toBeUndefined();
    expect(await stored()).toMatchObject(winners[0]);
    for (const error of results.flatMap(({ reason }) => reason ?? [])) {
      expect(error).toBeInstanceOf(AlreadyExistsError);
      expect(error).toMatchObject({ code: "already-exists", event: winners[0] });
    }
  });

  it("applies a whole spec and its own labels, and leaves the status and others' labels", async () => {
    const { events, admin, name, stored } = fresh();
    const made = await events.apply({ name, labels: { old: "1", kept: "1" }, spec: aSpec({ tag: "a", key: "k" }) });
    await admin.patch(made, { metadata: { labels: { theirs: "1" } } });
    await admin.patchStatus(made, { phase: "Pending" });
    const next = { name, labels: { kept: "2" }, spec: aSpec({ tag: "b" }) };
    const { metadata, spec, status } = await events.apply(next);
    expect([metadata.uid, metadata.labels, spec, status]).toEqual([
      made.metadata.uid,
      { kept: "2", theirs: "1" },
      next.spec,
      { phase: "Pending" },
    ]);
    await events.apply(next);
    expect((await stored()).metadata.resourceVersion).toBe(metadata.resourceVersion);
  });

  it("creates an event with its owner, annotations and status, and shows it to a subscriber only so", async () => {
    const { events, admin, name, stored } = fresh();
    const { apiVersion, kind, metadata: owner } = await admin.create(aContract(uniqueName()));
    const seen = [];
    const subscription = events.observe((change) => void (change.name === name && seen.push(change.event)));
    await subscription.synced;
    const draft = {
      name,
      owner,
      annotations: { "example.com/a": "b c" },
      spec: aSpec(),
      status: { phase: "Received" },
    };
    const results = await Promise.allSettled([1, 2, 3].map(() => events.create(draft)));
    const [made, ...others] = results.flatMap(({ value }) => value ?? []);
    expect(others).toEqual([]);
    const ownerReferences = [{ apiVersion, kind, name: owner.name, uid: owner.uid }];
    expect(made).toMatchObject({ metadata: { annotations: draft.annotations, ownerReferences }, status: draft.status });
    expect(await stored()).toMatchObject(made);
    expect(results.flatMap(({ reason }) => reason?.event ?? [])).toEqual([made, made]);

    await eventually(() => seen.length > 0);
    expect(await codeOf(events.create({ ...draft, status: { phase: "Failed" } }))).toBe("already-exists");
    const last = await events.setStatus({ name }, { phase: "Submitted" });
    await eventually(() => expect(seen).toEqual([made, last]));
    await subscription.close();
  });

  it("applies its own annotations, leaves others', and only ever adds an owner", async () => {
    const { events, admin, name } = fresh();
    const [first, second] = await Promise.all(
      [1, 2].map(async () => (await admin.create(aContract(uniqueName()))).metadata),
    );
    const made = await events.apply({ name, owner: first, annotations: { old: "1", kept: "1" }, spec: aSpec() });
    const { old: _old, kept: _kept, ...ofServer } = made.metadata.annotations;
    await admin.patch(made, { metadata: { annotations: { theirs: "1" } } });
    const next = { name, owner: second, annotations: { kept: "2" }, spec: aSpec() };
    const applied = await events.apply(next);
    expect(applied.metadata.annotations).toEqual({ ...ofServer, kept: "2", theirs: "1" });
    expect(applied.metadata.ownerReferences.map(({ uid }) => uid)).toEqual([first.uid, second.uid]);
    expect(await events.apply(next)).toEqual(applied);

    const whole = await events.apply({ ...applied.metadata, spec: aSpec({ tag: "b" }) });
    expect(whole.metadata.annotations).toEqual(applied.metadata.annotations);
    const { metadata } = await events.apply({ name, spec: aSpec() });
    expect(metadata.annotations).toEqual({ ...ofServer, theirs: "1" });
    expect(metadata.ownerReferences).toEqual(applied.metadata.ownerReferences);
  });

  it("writes with ifVersion only at that version, even what changes nothing, and with a whole metadata at any", async () => {
    const { events, name, stored } = fresh();
    const [spec, status] = [aSpec(), { phase: "Pending" }];
    const at = ({ metadata }) => ({ name, ifVersion: metadata.resourceVersion });
    const old = await events.create({ name, spec: aSpec({ tag: "old" }) });
    const current = await events.setStatus(at(await events.apply({ ...at(old), spec })), status);
    for (const stale of [at(old), { ...old.metadata, ...at(old) }, { name, ifVersion: "0" }]) {
      const writes = [
        events.apply({ ...stale, spec }),
        events.apply({ ...stale, spec: old.spec }),
        events.setStatus(stale, status),
        events.setStatus(stale, {}),
        events.delete(stale),
      ];
      expect(await Promise.all(writes.map(codeOf))).toEqual(writes.map(() => "conflict"));
    }
    expect(await events.apply({ ...at(current), spec })).toEqual(current);
    expect(await events.setStatus(at(current), status)).toEqual(current);

    const racers = await Promise.allSettled(
      ["a", "b", "c"].map((message) => events.setStatus(at(current), { message })),
    );
    expect(racers.map(({ reason }) => reason?.code).sort()).toEqual(["conflict", "conflict", undefined]);
    await events.apply({ ...old.metadata, spec: old.spec });
    const last = at(await events.setStatus(old.metadata, status));
    await events.delete(last);

    await events.delete(last);
    expect(await codeOf(events.setStatus(last, status))).toBe("not-found");
    expect(await codeOf(events.apply({ ...last, spec }))).toBe("conflict");
    await expect(stored()).rejects.toMatchObject({ status: 404 });
    await events.create({ name, spec });
    expect(await codeOf(events.delete({ ...last, uid: old.metadata.uid }))).toBe("conflict");
  });

  it("lets racers all apply an event that is not there yet", async () => {
    const { events, name } = fresh();
    const applied = await Promise.all(["a", "b", "c"].map((tag) => events.apply({ name, spec: aSpec({ tag }) })));
    expect(applied.map(({ spec }) => spec.tag)).toEqual(["a", "b", "c"]);
    expect(new Set(applied.map(({ metadata }) => metadata.uid)).size).toBe(1);
  });

  it("adds owners at the same time without losing one, or touching the spec and labels", async () => {
    const { events, admin, name, stored } = fresh();
    const made = await events.create({ name, labels: { a: "1" }, spec: aSpec({ tag: "ssh" }) });
    const contracts = await Promise.all([1, 2, 3, 4, 5].map(() => admin.create(aContract(uniqueName()))));
    await Promise.all(contracts.map(({ metadata }) => events.setOwner(made.metadata, metadata)));
    const { metadata, spec } = await stored();
    const owners = contracts.map(({ apiVersion, kind, metadata: { name, uid } }) => ({ apiVersion, kind, name, uid }));
    expect(new Set(metadata.ownerReferences)).toEqual(new Set(owners));
    expect([spec, metadata.labels, metadata.generation]).toEqual([made.spec, { a: "1" }, 1]);
    const again = await events.setOwner({ name }, contracts[0].metadata);
    expect(again.metadata.resourceVersion).toBe(metadata.resourceVersion);
  });

  it("replaces the whole status, and writes nothing for an unchanged one", async () => {
    const { events, name, stored } = fresh();
    await events.create({ name, spec: aSpec() });
    await events.setStatus({ name }, { phase: "Pending", message: "waiting" });
    const written = await events.setStatus({ name }, { phase: "Published", observedGeneration: 1 });
    await events.setStatus({ name }, { observedGeneration: 1, phase: "Published", message: undefined });
    const { status, metadata } = await stored();
    expect(status).toEqual({ phase: "Published", observedGeneration: 1 });
    expect(metadata.resourceVersion).toBe(written.metadata.resourceVersion);
  });

  it("never brings a deleted event back, nor touches its successor", async () => {
    const { events, admin, name, stored } = fresh();
    const contract = (await admin.create(aContract(uniqueName()))).metadata;
    const old = (await events.create({ name, spec: aSpec() })).metadata;
    await events.delete(old);
    await events.delete(old);
    await events.delete({ name });
    for (const event of [old, { name }]) {
      expect(await codeOf(events.setOwner(event, contract))).toBe("not-found");
      expect(await codeOf(events.setStatus(event, { phase: "Failed" }))).toBe("not-found");
    }
    await expect(stored()).rejects.toMatchObject({ status: 404 });

    const successor = await events.create({ name, spec: aSpec() });
    expect(await codeOf(events.setOwner(old, contract))).toBe("conflict");
    expect(await codeOf(events.setStatus(old, { phase: "Failed" }))).toBe("conflict");
    await events.delete(old);
    expect((await stored()).metadata.resourceVersion).toBe(successor.metadata.resourceVersion);
  });

  it("refuses what is malformed or too large, and says what the API server finds invalid", async () => {
    const { events, name, stored } = fresh();
    const circular = { self: {} };
    circular.self = circular;
    expect(await codeOf(events.create({ name: "../other", spec: aSpec() }))).toBe("invalid");
    expect(await codeOf(events.create({ name, spec: circular }))).toBe("invalid");
    expect(await codeOf(events.create({ name, spec: aSpec({ tag: 7 }) }))).toBe("invalid");
    expect(await codeOf(events.create({ name, spec: aSpec({ key: "k".repeat(2_000_000) }) }))).toBe("too-large");
    expect(await codeOf(events.create({ name, spec: aSpec(), status: { phase: 7 } }))).toBe("invalid");
    expect(await codeOf(events.create({ name, spec: aSpec(), owner: { name: "c" } }))).toBe("invalid");
    expect(await codeOf(events.create({ name, spec: aSpec(), annotations: { "not a key": "x" } }))).toBe("invalid");
    expect(await codeOf(events.delete({ name, ifVersion: "" }))).toBe("invalid");
    expect(await codeOf(events.delete(undefined))).toBe("invalid");
    expect(await codeOf(events.setOwner({ name }, null))).toBe("invalid");
    await expect(events.create({ name, labels: { "not a label": "x" }, spec: aSpec() })).rejects.toMatchObject({
      code: "invalid",
      message: expect.stringContaining("metadata.labels"),
    });
    await expect(stored()).rejects.toMatchObject({ status: 404 });
  });
}

/** The same and more, on a bus of its own that serves a real cluster. */
export function writesToACluster(mode: "embedded" | "remote" | "gateway") {
  let place;
  beforeAll(async () => {
    place = await setUp(mode, { allowWrites: mode !== "embedded" });
  });

  behavesAsWrites(() => place);

  it("stay within the bus's scope and sources", async () => {
    const other = await freshWorkspace();
    const create = (workspace) => place.client.workspace(workspace).events.create({ name: "e", spec: aSpec() });
    expect(await codeOf(create(other.workspace))).toBe("forbidden");
    expect(await codeOf(create(`${place.workspace}/../${other.namespace}`))).toBe("forbidden");
    await expect(create("elsewhere/a")).rejects.toThrow("no source of this bus has");
    expect(await other.admin.list(anEvent("e"))).toEqual([]);
  });
}
