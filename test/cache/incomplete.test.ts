import { expect, test } from "vitest";
import { childController } from "../../internal/async/index.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { CachePoller } from "../../internal/topics/cache/poller/poller.ts";
import { parseSnapshot } from "../../internal/topics/cache/status/snapshot.ts";
import { cleanUp, tempFile } from "../support/index.ts";
import { backend, pod, replica, tenant } from "./builders.ts";
import { snapshotServer } from "./setup.ts";

/** Ticks once over objects in memory, since an API server would refuse the unreadable ones. Gives the names patched. */
async function patchedAmong(objects, snapshot) {
  const held = objects.map((object) => ({ ...object, metadata: { ...object.metadata, uid: object.metadata.name } }));
  const workspaceOf = ({ metadata }) => `test/${metadata.namespace}`;
  const patched = [];
  const source = {
    name: "test",
    watch({ resource }, sink) {
      const bodies = held.filter(({ kind }) => kind === resource.kind);
      queueMicrotask(() => {
        sink.changed(bodies.map((body) => ({ workspace: workspaceOf(body), ...body.metadata, body })));
        sink.healthChanged();
      });
      return { health: () => ({ ready: true, listedAt: 0 }), stop() {} };
    },
    async collection(workspace, resource) {
      const here = held.filter((object) => object.kind === resource.kind && workspaceOf(object) === workspace);
      const request = async ({ method, segments: [name] }) =>
        method ? patched.push(name) : here.find(({ metadata }) => metadata.name === name);
      return here.length > 0 ? { request } : undefined;
    },
  };
  const server = await snapshotServer();
  server.serve(snapshot);
  const term = childController();
  cleanUp(() => term.abort());
  const leadership = { source, telemetry: new Telemetry(), signal: term.signal, isLeading: () => true };
  await new CachePoller({
    ...leadership,
    url: server.url,
    tokenFile: await tempFile("token", "t"),
    report() {},
  }).tick();
  return patched.sort();
}

const unreadable = (object) => ({ ...object, status: { observedGeneration: "one" } });

test("an unreadable backend's pods are not given to another backend, and other namespaces are written", async () => {
  const labels = { app: "chat" };
  const objects = [
    unreadable(backend("shop", "first", labels)),
    backend("shop", "second", labels),
    pod("shop", "eng-0", labels),
    backend("mail", "elsewhere", labels),
  ];
  const replicas = [replica("shop", "eng-0", { prefixCount: 4 })];
  expect(await patchedAmong(objects, { replicas })).toEqual(["elsewhere"]);
});

test("a tenant that an unreadable one may shadow is not written, and other tenants are", async () => {
  const objects = [
    unreadable(tenant("shop", "first", "acme", 1)),
    tenant("shop", "second", "acme", 1),
    tenant("shop", "unrelated", "other", 1),
  ];
  expect(await patchedAmong(objects, {})).toEqual(["unrelated"]);
});

test.each(['{"totalPrefixes":4}', '{"replicas":[],"totalPrefixes":4}'])("%s is no empty snapshot", (body) => {
  expect(() => parseSnapshot(body)).toThrow(/lacks/);
});
