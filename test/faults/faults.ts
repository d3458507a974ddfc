// Each fault does its harm, lets it last, and undoes what needs a hand to undo. It never repairs anything of the bus's.
import { setTimeout as delay } from "node:timers/promises";
import { headers } from "@nats-io/transport-node";
import type { Actor } from "./actor.ts";
import type { ApiFront } from "./api-front.ts";
import { subjects } from "./broker.ts";
import { now, partsOf, sourceOf } from "./history.ts";
import { patiently } from "./patiently.ts";
import type { Random } from "./random.ts";
import { SOURCES, type World } from "./world.ts";
import { CONTRACTS, WORKSPACES } from "./writers.ts";

export interface Scene {
  readonly world: World;
  readonly random: Random;
  /** Waits until no other fault has any of these parts of the world. They are held until this fault ends. */
  claim(...parts: object[]): Promise<void>;
}

type Fault = (scene: Scene) => Promise<unknown>;

/** From far less than a lease to twice as long. */
function aWhile({ world, random }: Scene): Promise<void> {
  return delay(random.between(100, 2 * world.options.timing.leaseTtlMs));
}

/** Waits for a fault to bite. Another may keep it from doing so, so this gives up quietly. */
function within(ms: number, condition: () => boolean | Promise<boolean>): Promise<unknown> {
  return patiently(condition, ms).catch(() => {});
}

async function claimLeader({ world, random, claim }: Scene, source = random.pick(SOURCES)): Promise<Actor> {
  const { leader } = world.lastTerm(source);
  await claim(leader);
  return leader;
}

async function claimOneOf({ random, claim }: Scene, actors: readonly Actor[]): Promise<Actor> {
  const actor = random.pick(actors);
  await claim(actor);
  return actor;
}

function claimLeaderOrReader(scene: Scene): Promise<Actor> {
  return scene.random.pick([true, false]) ? claimLeader(scene) : claimOneOf(scene, scene.world.readers);
}

async function restart(scene: Scene, actor: Actor, signal: NodeJS.Signals): Promise<void> {
  await actor.stop(signal);
  await aWhile(scene);
  actor.start();
}

async function freeze(target: { signal(signal: NodeJS.Signals): void }, meanwhile: () => Promise<unknown>) {
  target.signal("SIGSTOP");
  await meanwhile();
  target.signal("SIGCONT");
}

/**
 * The leader sends writes that the network holds back, and is frozen. Its successor publishes one of those objects, and
 * then its deletion. Once `erase` has taken that from the stream too, the writes arrive and the old leader wakes.
 */
async function wakeWithWrites(scene: Scene, erase: (isStored: () => Promise<boolean>) => Promise<unknown>) {
  const { world, random } = scene;
  const { leaseTtlMs } = world.options.timing;
  const workspace = random.pick(WORKSPACES);
  const source = sourceOf(workspace);
  const leader = await claimLeader(scene, source);
  const key = world.writers.newKey(workspace, "fleeting");
  const subject = subjects.state({ workspace, topic: "events", category: CONTRACTS[0], name: partsOf(key).name });
  const isStored = () => world.broker.holds(subject);

  for (const proxy of leader.network.nats) proxy.stall();
  await world.writers.put(key);
  await delay(leaseTtlMs / 4);
  await freeze(leader, async () => {
    await within(4 * leaseTtlMs, isStored);
    await world.writers.delete(key);
    await erase(isStored);
    for (const proxy of leader.network.nats) proxy.restore();
  });
}

async function pauseNats(scene: Scene, { network }: Actor): Promise<void> {
  for (const proxy of network.nats) proxy.stall();
  await aWhile(scene);
  for (const proxy of network.nats) proxy.restore();
}

function claimGateway(scene: Scene): Promise<Actor> {
  return claimOneOf(
    scene,
    scene.world.gateways.map(({ actor }) => actor),
  );
}

/**
 * Subscribers fall behind while one gateway is down and the other is out of reach. The first comes back with no past to
 * resume from, and dies within their replays. They then turn to the other, which still knows where they had left off.
 */
async function killMidReplay(scene: Scene): Promise<void> {
  const [{ actor, front }, other] = scene.random.shuffled(scene.world.gateways);
  await scene.claim(actor, other.actor);
  const { held } = front;
  other.front.refuse();
  front.holdsReplays = true;
  await actor.stop("SIGKILL");
  const startedAt = now();
  actor.start();
  await patiently(() => actor.log.some(({ at, msg }) => at > startedAt && msg === "the gateway is listening"));
  await within(3_000, () => front.held > held);
  await actor.stop("SIGKILL");
  front.holdsReplays = false;
  other.front.restore();
  actor.start();
}

function spoilApi(spoil: (front: ApiFront, isOn: boolean) => void): Fault {
  return async (scene) => {
    const front = (await claimLeader(scene)).network.apiFront;
    const { spoilt } = front;
    spoil(front, true);
    if (!front.cutsMidLine) front.dropConnections();
    await Promise.all([aWhile(scene), within(3_000, () => front.spoilt > spoilt)]);
    spoil(front, false);
  };
}

function refuseWith(status: number): Fault {
  return spoilApi((front, isOn) => Object.assign(front, { refusal: isOn ? status : undefined }));
}

/** Faults of NATS follow each other, so that one node of three is never more than one. */
function ofBroker(harm: (broker: World["broker"], scene: Scene) => Promise<unknown>): Fault {
  return async (scene) => {
    const { broker } = scene.world;
    await scene.claim(broker);
    await harm(broker, scene);
    await broker.healthy();
  };
}

/** Rubbish, a record that no object stands behind, and a live record's gone under an old term. */
async function writeAsStranger(broker: World["broker"], { world, random }: Scene): Promise<void> {
  const workspace = random.pick(WORKSPACES);
  const subjectOf = (category: string, name: string) => subjects.state({ workspace, topic: "events", category, name });
  const genuine = await broker.manage(async ({ streams }) => {
    const stored = await streams.getMessage(subjects.stream, { last_by_subj: subjectOf("fixed", "fixed-0") });
    // An earlier stranger's gone may still be there.
    return stored?.json().data.gone === false && stored;
  });
  const copied = headers();
  for (const [name, [value]] of genuine.header) if (!name.startsWith("Nats-")) copied.set(name, value);
  const message = genuine.json();
  const event = world.writers.forge(workspace);
  const { name, uid } = event.metadata;
  copied.set("Contractbus-Uid", uid);
  const forged = { ...message.data, name, uid, contractName: "none", event, contract: null };
  const gone = { workspace, name: "fixed-0", uid: message.data.uid, contractName: "fixed", gone: true };
  const outdated = { ...message, type: "contractbus.events.gone.v1", term: "1", data: gone };

  broker.connection.publish(subjectOf("fixed", "fixed-1"), "rubbish");
  broker.connection.publish(subjectOf("fixed", "fixed-0"), JSON.stringify(outdated));
  broker.connection.publish(subjectOf("none", name), JSON.stringify({ ...message, data: forged }), { headers: copied });
  await broker.connection.flush().catch(() => {});
}

export const BROKER_FAULTS = {
  "NATS restarted": ofBroker((broker, scene) => broker.down(broker.nodes, "SIGTERM", () => aWhile(scene))),
  "NATS killed": ofBroker((broker, scene) => broker.down(broker.nodes, "SIGKILL", () => aWhile(scene))),
  "NATS wiped": ofBroker((broker) => broker.down(broker.nodes, "SIGKILL", () => broker.wipe())),
  "NATS rolled back": ofBroker(async (broker, scene) => {
    const restore = await broker.snapshot();
    await aWhile(scene);
    await broker.down(broker.nodes, "SIGKILL", restore);
  }),
  "stream deleted": ofBroker((broker) => broker.deleteStream()),
  "stream purged": ofBroker((broker, { random }) => {
    const filter = random.pick([undefined, subjects.stateFilter({ topic: "events", workspace: WORKSPACES[0] })]);
    return broker.manage(({ streams }) => streams.purge(subjects.stream, filter ? { filter } : undefined));
  }),
  "stream written by a stranger": ofBroker(writeAsStranger),
  "leases deleted": ofBroker((broker) => broker.deleteStream(`KV_${subjects.leaseBucket}`)),
} satisfies Record<string, Fault>;

export const FAULTS = {
  "leader killed": async (scene) => restart(scene, await claimLeader(scene), "SIGKILL"),
  "leader stopped": async (scene) => restart(scene, await claimLeader(scene), "SIGTERM"),
  "leader frozen": async (scene) => freeze(await claimLeader(scene), () => aWhile(scene)),
  "leader wakes with writes, after a sweep": (scene) =>
    wakeWithWrites(scene, (isStored) =>
      within(3 * scene.world.options.timing.goneTtlMs, async () => !(await isStored())),
    ),
  "leader wakes with writes, on a new stream": (scene) =>
    wakeWithWrites(scene, async () => {
      const { broker } = scene.world;
      await broker.deleteStream();
      // Other faults may have frozen each replica that could make the stream again.
      await within(30_000, () => broker.holds(subjects.epoch));
      await delay(scene.random.between(0, 1_000));
    }),

  ...BROKER_FAULTS,

  "API server restarted": async ({ world, claim }) => {
    await claim(world.api);
    await world.api.restart();
  },
  "watch history expired": spoilApi((front, isOn) => Object.assign(front, { forgetsHistory: isOn })),
  "API answers 401": refuseWith(401),
  "API answers 429": refuseWith(429),
  "API answers 500": refuseWith(500),
  "API cut mid-line": spoilApi((front, isOn) => Object.assign(front, { cutsMidLine: isOn })),
  "API connections go silent": async (scene) => {
    const { api } = (await claimLeader(scene)).network;
    const { accepted } = api;
    api.stallOpen();
    await within(4 * scene.world.options.timing.watchTimeoutMs, () => api.accepted > accepted);
    api.restore();
  },

  "NATS connection pauses": async (scene) => pauseNats(scene, await claimLeaderOrReader(scene)),
  "NATS connection goes silent": async (scene) => {
    const { nats } = (await claimLeaderOrReader(scene)).network;
    const dials = () => nats.reduce((sum, { accepted }) => sum + accepted, 0);
    const before = dials();
    for (const proxy of nats) proxy.stallOpen();
    await within(20_000, () => dials() > before);
    for (const proxy of nats) proxy.restore();
  },
  "NATS connection cut mid-line": async (scene) => {
    const { nats } = (await claimLeaderOrReader(scene)).network;
    for (const proxy of nats) proxy.cutMidLine();
  },

  "observers stalled": async (scene) => {
    const actor = await claimOneOf(scene, scene.world.observers);
    actor.stallObservers(true);
    await aWhile(scene);
    actor.stallObservers(false);
  },
  "subscriber frozen": async (scene) => freeze(await claimOneOf(scene, scene.world.readers), () => aWhile(scene)),
  "subscriber killed": async (scene) => restart(scene, await claimOneOf(scene, scene.world.readers), "SIGKILL"),
  "subscribers away for longer than gones are kept": async ({ world, claim }) => {
    await claim(...world.readers);
    const proxies = world.readers.flatMap(({ network }) => network.nats);
    for (const proxy of proxies) proxy.refuse();
    await delay(2 * world.options.timing.goneTtlMs);
    for (const proxy of proxies) proxy.restore();
  },

  "gateway killed": async (scene) => restart(scene, await claimGateway(scene), "SIGKILL"),
  "gateway killed mid-replay": killMidReplay,
  "gateway falls behind the other": async (scene) => pauseNats(scene, await claimGateway(scene)),
} satisfies Record<string, Fault>;

export const CLUSTER_FAULTS = {
  "the stream's leading node killed": ofBroker(async (broker, scene) =>
    broker.down([await broker.streamLeader()], "SIGKILL", () => aWhile(scene)),
  ),
  "a node lost with its disk": ofBroker((broker, scene) => {
    const lost = [scene.random.pick(broker.nodes)];
    return broker.down(lost, "SIGKILL", () => Promise.all([broker.wipe(lost), aWhile(scene)]));
  }),
  "the stream's leading node frozen": ofBroker(async (broker, { random }) =>
    freeze((await broker.streamLeader()).process, () => delay(random.between(1_000, 10_000))),
  ),
} satisfies Record<string, Fault>;
