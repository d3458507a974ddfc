import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect as connectNats } from "@nats-io/transport-node";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { examine } from "../../src/doctor/examine.ts";
import { connect, createBus } from "../../src/index.ts";
import { anEvent, captureLogs, closedAfter, freshWorkspace, privateNats, tempDirectory } from "../support/index.ts";
import { connectToStream } from "../support/stream-client.ts";

/** A server with these further lines in its `jetstream` block, and in the rest of its configuration. */
export async function natsWith(jetstreamLines: string, config = "") {
  const block = `jetstream { store_dir: ${JSON.stringify(await tempDirectory())}, ${jetstreamLines} }`;
  return privateNats({ jetstream: false, config: `${block}\n${config}` });
}

/** The configuration of one account, which every connection lands in, with these JetStream limits. */
export function accountWith(limits: string) {
  return `accounts { hosted { jetstream { ${limits} }, users: [{ user: u, password: p }] } }\nno_auth_user: u`;
}

/** A workspace with the event `a`, and the makings of a bus that serves it through `nats`. */
export async function placeOn(nats, overrides = {}) {
  const place = await freshWorkspace();
  const a = await place.admin.create(anEvent("a", "c"));
  const logs = captureLogs();
  const options = {
    kubeconfig: place.kubeconfig,
    workspaces: [place.workspace],
    topics: ["events"],
    nats: { servers: nats.url },
    ...overrides,
  };
  return {
    ...place,
    a,
    logs,
    options,
    newBus: (more = {}) => closedAfter(createBus({ ...options, logger: logs.logger, ...more })),
    /** It reads the watch, and its groups ask the leader. */
    remote: async (more = {}) =>
      closedAfter(await connect({ ...options.nats, ...more })).workspace(place.workspace).events,
    /** It reads the stream, and so do its groups. */
    reader: async (more = {}) =>
      closedAfter(await connectToStream({ ...options.nats, ...more })).workspace(place.workspace).events,
    /** What `doctor` has to say, as lines such as `failed storage: …`. */
    doctor: async (more = {}) =>
      (await examine({ ...options, ...more }))
        .filter(({ result }) => result !== "ok")
        .map(({ result, check, detail }) => `${result} ${check}: ${detail}`),
  };
}

export async function linkTo(options) {
  return closedAfter(await openConnection(options, new Telemetry().log));
}

/** Has another stream take all of the store. Resolves with a function that frees it. */
export async function fillStore(nats) {
  const connection = closedAfter(await connectNats({ servers: nats.url }));
  const manager = await jetstreamManager(connection);
  await manager.streams.add({ name: "HOG", subjects: ["hog"] });
  const isStored = (bytes) =>
    jetstream(connection)
      .publish("hog", "x".repeat(bytes))
      .then(Boolean, () => false);
  for (const bytes of [500_000, 10_000, 100]) while (await isStored(bytes));
  return () => manager.streams.delete("HOG");
}
