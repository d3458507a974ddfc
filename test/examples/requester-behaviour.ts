// What the requester does, in any language. Each scenario takes a workspace, and a function that starts the workers.
import { expect } from "vitest";
import { setUp } from "../bus/harness.ts";
import { aContract, anEvent, eventually } from "../support/index.ts";
import { submitEndpoint } from "./harness.ts";

/** `members` has each worker's last arguments, and `startWorker` takes those of `startProgram` but the program. */
export async function overNats(members: string[][], startWorker) {
  const place = await setUp("remote", { allowWrites: true });
  const env = { CONTRACTBUS_NATS: place.nats.url };
  const start = (url) =>
    Promise.all(members.map((group, index) => startWorker([place.workspace, `${url}/${index}`, ...group], { env })));
  return { place, start };
}

/** If there are two workers, one is killed midway. */
export async function takesEventsToSubmitted({ place, start }) {
  const { admin } = place;
  const endpoint = await submitEndpoint((name, attempt) => {
    if (name === "refused") return 400;
    if (name === "retried" && attempt === 1) return 503;
    if (name !== "midway" || attempt > 1 || workers.length === 1) return 200;
    const [victim] = workers.splice(Number(endpoint.received.at(-1).url.slice(1)), 1);
    return void victim.stop("SIGKILL");
  });
  const phases = async () =>
    Object.fromEntries(
      (await admin.list(anEvent("any"))).map(({ metadata, status }) => [metadata.name, status?.phase]),
    );

  await admin.create(anEvent("early", "render"));
  await admin.create(anEvent("inbound", "render", { spec: { direction: "inbound" } }));
  const workers = await start(endpoint.url);
  await Promise.all(workers.map((worker) => worker.printed(/synced/)));
  const contract = await admin.create(aContract("render", { status: { phase: "Requesting" } }));
  for (const name of ["retried", "refused", "midway"]) await admin.create(anEvent(name, "render"));
  await admin.create(anEvent("orphan", "absent"));

  const waiting = { inbound: undefined, orphan: "Pending" };
  await eventually(async () =>
    expect(await phases()).toEqual({
      ...waiting,
      early: "Pending",
      retried: "Pending",
      refused: "Pending",
      midway: "Pending",
    }),
  );
  expect(endpoint.received).toEqual([]);

  const wasGroup = workers.length === 2;
  await admin.patchStatus(contract, { phase: "Held" });
  const done = { ...waiting, early: "Submitted", retried: "Submitted", refused: "Failed", midway: "Submitted" };
  await eventually(async () => expect(await phases()).toEqual(done), 60_000);

  for (const { metadata, spec, status } of await admin.list(anEvent("any"))) {
    const { name, ownerReferences = [] } = metadata;
    expect(ownerReferences.map(({ uid }) => uid)).toEqual(name === "orphan" ? [] : [contract.metadata.uid]);
    expect(spec.nsid).toBeDefined();
    const submitted = endpoint.received.filter((request) => request.name === name);
    expect(new Set(submitted.map(({ record }) => record.uri))).toEqual(
      new Set(status?.record ? [status.record.uri] : []),
    );
    if (!wasGroup) expect(submitted).toHaveLength(status?.submit?.attempts ?? 0);
  }
  const tries = (name) => endpoint.received.filter((request) => request.name === name);
  expect(tries("retried").length).toBeGreaterThan(1);
  expect(new Set(tries("midway").map(({ url }) => url)).size).toBe(wasGroup ? 2 : 1);
  expect(workers).toHaveLength(1);
  expect(await workers[0].stop()).toMatchObject({ code: 0, stderr: "" });
}

export async function submitsEachEventOnce({ place, start }) {
  const { admin } = place;
  const names = ["a", "b", "c", "d", "e", "f"];
  let changes = 0;
  // A submit outlasts many changes, and the 2 s after which a failed one would be repeated.
  const endpoint = await submitEndpoint(async () => {
    const [changesBefore, retryAt] = [changes, Date.now() + 2_500];
    await eventually(() => changes >= changesBefore + 20 && Date.now() > retryAt);
    return 200;
  });
  const workers = await start(endpoint.url);
  await Promise.all(workers.map((worker) => worker.printed(/synced/)));
  const contract = await admin.create(aContract("render", { status: { phase: "Held" } }));
  for (const name of names) await admin.create(anEvent(name, "render"));

  await eventually(async () => {
    await admin.patch(contract, { spec: { cpus: ++changes } });
    const statuses = (await admin.list(anEvent("any"))).map(({ status }) => status);
    expect(statuses).toMatchObject(names.map(() => ({ phase: "Submitted", submit: { attempts: 1 } })));
  }, 60_000);
  for (const worker of workers) expect(await worker.stop()).toMatchObject({ code: 0, stderr: "" });
  expect(endpoint.received.map(({ name }) => name).sort()).toEqual(names);
}
