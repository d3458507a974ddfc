// One member for each record, with real servers.
import { expect, it } from "vitest";
import { deferred } from "../../internal/async/index.ts";
import { LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { metadataOf } from "../../internal/nats/groups/metadata.ts";
import { allStored, record, setUp, startedBus, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually } from "../support/index.ts";
import { groupsOn } from "./harness.ts";

/** Members whose attempts last until the test ends them, or until their signal aborts. */
function members() {
  const [story, open] = [[], new Map()];
  const join = (ws, member: string, options = {}) =>
    closedAfter(
      ws.events.observe(
        async ({ name, event }, { signal }) => {
          const end = deferred<void>();
          open.set(name, end.resolve);
          story.push(`${member} begins ${name}${event.status ? `@${event.status.message}` : ""}`);
          signal.onabort = () => {
            if (open.get(name) === end.resolve) story.push(`${member} aborts ${name}`);
            end.resolve();
          };
          await end.promise;
        },
        { group: "g", member, ...options },
      ),
    );
  const end = (name: string) => {
    open.get(name)();
    open.delete(name);
  };
  return { story, join, end, until: (step: string) => eventually(() => story.includes(step)) };
}

export function holdsEachRecordOnce(mode: "remote" | "gateway") {
  it("goes to no other while it changes, through a takeover, and then runs once with its newest state", async () => {
    const { admin, ws, bus, options, nats } = await setUp(mode);
    const { story, join, end, until } = members();
    const patient = { concurrency: 1, memberTimeoutMs: 600_000 };
    await join(ws, "one", patient).synced;
    const event = await admin.create(anEvent("a"));
    await until("one begins a");
    const two = join(ws, "two", patient);
    await two.synced;

    await admin.patchStatus(event, { message: "1" });
    await bus.close();
    await admin.patchStatus(event, { message: "2" });
    await startedBus(options);
    await admin.patchStatus(event, { message: "3" });
    // A later record shows that the new leader hands out work, and has stored the changes before it.
    await admin.create(anEvent("b"));
    await until("two begins b");
    end("a");
    await until("one begins a@3");
    end("a");
    end("b");
    await (await groupsOn(nats)).idle("g");
    expect(story).toEqual(["one begins a", "two begins b", "one begins a@3"]);
  });

  it("stays with it for longer than its timeout, and once it is cut off is aborted there before it moves", async () => {
    const { admin, ws, nats, workspace, proxied } = await setUp(mode);
    const { story, join, until } = members();
    const { proxy, client } = await proxied();
    await join(client.workspace(workspace), "one", { memberTimeoutMs: 4_000 }).synced;
    await admin.create(anEvent("a"));
    await until("one begins a");
    await join(ws, "two").synced;
    const { connection } = await streamOf(nats);
    const heldMs = async () => (await connection.request(subjects.groups(workspace))).json().groups[0].held[0].heldMs;
    await eventually(async () => (await heldMs()) > 4_000);
    expect(story).toEqual(["one begins a"]);
    proxy.refuse();
    await until("two begins a");
    expect(story).toEqual(["one begins a", "one aborts a", "two begins a"]);
  });

  it("does not keep the next leader waiting once that member has closed, even in a bus that closes with it", async () => {
    const { admin, ws, bus, options, workspace } = await setUp(mode);
    const { join, until } = members();
    await join(bus.workspace(workspace), "embedded", { memberTimeoutMs: 600_000 }).synced;
    await admin.create(anEvent("a"));
    await until("embedded begins a");
    await bus.close();
    await startedBus(options);
    join(ws, "remote");
    await until("remote begins a");
    await closedAfter(ws.events.observe(() => {}, { group: "new", memberTimeoutMs: 600_000 })).synced;
  });

  it("keeps the next leader's members waiting while that member is silent, and they may leave meanwhile", async () => {
    const { admin, ws, bus, options, workspace, nats, proxied } = await setUp(mode);
    const { story, join, until } = members();
    const { proxy, client } = await proxied();
    await join(client.workspace(workspace), "silent", { memberTimeoutMs: 600_000 }).synced;
    await admin.create(anEvent("a"));
    await until("silent begins a");
    proxy.refuse();
    await bus.close();
    await startedBus(options);
    const groups = await groupsOn(nats);
    const onRoster = async () => metadataOf((await groups.consumers("g"))[0]).members.ids.length;
    const other = join(ws, "other");
    await eventually(async () => (await onRoster()) === 2);
    await other.close();
    await eventually(async () => (await onRoster()) === 1);
    expect(story).toEqual(["silent begins a"]);
  });

  it("is waited for by a new leader that finds the stream lost, and its roster with it", async () => {
    const { admin, ws, bus, options, workspace, nats, proxied } = await setUp(mode);
    const { story, join, until } = members();
    const { proxy, client } = await proxied();
    const stream = await streamOf(nats);
    await join(client.workspace(workspace), "silent").synced;
    await admin.create(anEvent("a"));
    await until("silent begins a");
    const bucket = new LeaseBucket((await groupsOn(nats)).link);
    await eventually(async () => (await bucket.list())[0].rosterEpoch !== undefined);
    proxy.refuse();
    await bus.close();
    await stream.manager.streams.delete(subjects.stream);
    await startedBus(options);
    join(ws, "new");
    await until("new begins a");
    expect(story).toEqual(["silent begins a", "silent aborts a", "new begins a"]);
  });

  it("is not followed by others that a quick member had taken ahead, once that member hangs", async () => {
    const { admin, ws, bus } = await setUp(mode);
    await Promise.all(Array.from({ length: 60 }, (_, index) => admin.create(anEvent(`e${index}`))));
    await eventually(async () => (await ws.events.list()).length === 60);
    await allStored(bus);
    const [handled, hung] = [[], deferred<void>()];
    const observer = ({ name }) => handled.push(name) === 30 && hung.promise;
    closedAfter(ws.events.observe(observer, { group: "g", concurrency: 1 }));
    await eventually(() => handled.length === 30);
    const other = record(ws.events, { group: "g" });
    await eventually(() => other.names().length === 30);
    hung.resolve();
    expect(new Set([...handled, ...other.names()]).size).toBe(60);
  });
}
