import { cp, mkdir, mkdtemp, readFile, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { contractCrds } from "../../api/crds.ts";
import { type LocalApiServer, startApiServer } from "../../internal/local-servers/api-server.ts";
import { kubeconfigText } from "../../internal/local-servers/kubeconfig.ts";
import { temporaryDirectory } from "../../internal/local-servers/leftovers.ts";
import { LOOPBACK } from "../../internal/local-servers/ports.ts";
import { eventually } from "../support/eventually.ts";
import { TcpProxy } from "../support/proxy.ts";
import { Actor, type Network } from "./actor.ts";
import { ApiFront } from "./api-front.ts";
import { Broker } from "./broker.ts";
import { checkRest } from "./checker.ts";
import { GatewayFront } from "./gateway-front.ts";
import { emptyHistory, now, type Rest, sourceOf } from "./history.ts";
import {
  EMBEDDED_SUBSCRIPTIONS,
  GATEWAY_SUBSCRIPTIONS,
  REMOTE_SUBSCRIPTIONS,
  SLOW_SUBSCRIPTIONS,
} from "./subscriptions.ts";
import { WORKSPACES, Writers } from "./writers.ts";

export const SOURCES = [...new Set(WORKSPACES.map(sourceOf))];

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const SUBSCRIBER = fileURLToPath(new URL("./programs/subscriber.js", import.meta.url));
const STREAM_CLIENT = "test/support/stream-client";

/** A change to a copy of the built package. */
export interface Patch {
  readonly file: string;
  readonly find: string;
  readonly replace: string;
}

export interface Gateway {
  readonly actor: Actor;
  readonly front: GatewayFront;
}

export interface WorldOptions {
  /** Of NATS, and so also the stream's replicas: 1 or 3. */
  readonly nodes: number;
  readonly timing: { readonly leaseTtlMs: number; readonly watchTimeoutMs: number; readonly goneTtlMs: number };
  /** In each workspace, beside those that come and go. */
  readonly fixedEvents?: number;
  /** One `serve` in place of the three replicas, so that no lease is ever handed over. */
  readonly hasOneReplica?: boolean;
  /** Adds groups whose attempts last, so that members would overlap if they could. */
  readonly hasSlowGroups?: boolean;
  /** Adds two gateways, and event streams and informers that move between them. */
  readonly hasGateways?: boolean;
  readonly patches?: readonly Patch[];
}

/**
 * An API server and NATS; three replicas that serve two sources, one of them with embedded subscribers; and two
 * processes with remote subscribers of each kind and the members of two groups. All run from a copy of `dist`.
 */
export class World {
  readonly history = emptyHistory();
  readonly options: WorldOptions;
  readonly replicas: Actor[] = [];
  readonly readers: Actor[] = [];
  readonly gateways: Gateway[] = [];
  api: LocalApiServer;
  broker: Broker;
  writers: Writers;
  readonly #closers: (() => unknown)[] = [];
  #directory = "";

  private constructor(options: WorldOptions) {
    this.options = options;
  }

  /** Closes the world afterwards, whatever happens. After a failure, it first saves the evidence. */
  static async with<Result>(options: WorldOptions, use: (world: World) => Promise<Result>): Promise<Result> {
    const world = new World(options);
    try {
      await world.#start();
      return await use(world);
    } catch (error) {
      console.error(`The history and the logs are in ${await world.#save()}`);
      throw error;
    } finally {
      for (const close of world.#closers.reverse()) await close();
    }
  }

  get actors(): Actor[] {
    return [...this.replicas, ...this.gateways.map(({ actor }) => actor), ...this.readers];
  }

  /** Those with subscribers: the readers, and the replica that is embedded. */
  get observers(): Actor[] {
    return [...this.replicas.filter(({ name }) => name === "embedded"), ...this.readers];
  }

  /** Each time that a replica began to lead a source. */
  get terms(): { source: string; at: number }[] {
    const lines = this.replicas.flatMap(({ log }) => log.filter(({ msg }) => msg === "leading"));
    return lines.map(({ source, at }) => ({ source: String(source), at }));
  }

  /** The replica that last began to lead the source, and when. */
  lastTerm(source: string): { leader: Actor; at: number } {
    const terms = this.replicas.map((leader) => {
      const line = leader.log.findLast((line) => line.msg === "leading" && line.source === source);
      return { leader, at: line?.at ?? 0 };
    });
    return terms.sort((a, b) => b.at - a.at)[0];
  }

  /** Resolves once each source has a leader that says it is synced. */
  async served(): Promise<void> {
    for (const source of SOURCES) await this.broker.synced(source);
  }

  /**
   * Lists the cluster, waits up to `limitMs` for all to agree with it, and records a rest whether they do or not.
   * Says whether they do.
   */
  async rest(limitMs = 90_000): Promise<boolean> {
    const deadline = now() + limitMs;
    const cluster = await this.writers.list();
    for (;;) {
      const rest = await this.moment(cluster);
      const isSettled =
        this.observers.every(({ present }) => present.length > 0) && checkRest(this.history, rest).length === 0;
      if (isSettled || rest.at > deadline) {
        this.history.rests.push(rest);
        return isSettled;
      }
      await delay(400);
    }
  }

  /** This moment as a rest, which is not recorded. It resolves once the history has all that was told before it. */
  async moment(cluster: Rest["cluster"]): Promise<Rest> {
    const rest = { at: now(), cluster, present: this.actors.flatMap(({ present }) => present) };
    await Promise.all(this.observers.map((actor) => actor.flush()));
    return rest;
  }

  /** Writes the history and every log into a new directory, and returns its path. */
  async #save(): Promise<string> {
    const directory = await mkdtemp(join(tmpdir(), "contractbus-evidence-"));
    await writeFile(join(directory, "history.json"), JSON.stringify(this.history));
    const lines = this.actors.flatMap(({ name, log }) => log.map(({ at, ...line }) => ({ at, actor: name, ...line })));
    const log = lines.sort((a, b) => a.at - b.at).map((line) => `${JSON.stringify(line)}\n`);
    await writeFile(join(directory, "bus.log"), log);
    for (const { name, process } of this.broker?.nodes ?? []) {
      await writeFile(join(directory, `${name}.log`), process.output);
    }
    return directory;
  }

  async #start(): Promise<void> {
    const directory = await temporaryDirectory("faults");
    this.#closers.push(directory.remove);
    this.#directory = directory.path;
    await this.#copyPackage();
    this.api = this.#closed(await startApiServer());
    await Promise.all(contractCrds("Namespaced").map((crd) => this.api.admin.installCrd(crd)));
    this.broker = this.#closed(await Broker.start(this.options.nodes, this.history));
    this.writers = new Writers(this.api.admin, this.history);
    await this.writers.populate(this.options.fixedEvents ?? 3);

    const replicas = this.options.hasOneReplica ? ["serve-1"] : ["serve-1", "serve-2", "embedded"];
    for (const name of replicas) this.replicas.push(await this.#replica(name));
    const gateways = this.options.hasGateways ? ["gateway-1", "gateway-2"] : [];
    for (const name of gateways) this.gateways.push(await this.#gateway(name));
    for (const name of ["reader-1", "reader-2"]) this.readers.push(await this.#reader(name));
    for (const actor of this.actors) {
      actor.start();
      this.#closers.push(() => actor.stop("SIGKILL"));
    }
    await eventually(() => this.replicas.every(({ log }) => log.some(({ source }) => source)), 120_000);
  }

  async #copyPackage(): Promise<void> {
    for (const name of ["dist", "package.json"]) {
      await cp(join(ROOT, name), join(this.#directory, name), { recursive: true });
    }
    await symlink(join(ROOT, "node_modules"), join(this.#directory, "node_modules"));
    // The build leaves the tests out. This file has no types, so only its imports need to change.
    const streamClient = (await readFile(join(ROOT, `${STREAM_CLIENT}.ts`), "utf8")).replaceAll('.ts";', '.js";');
    await mkdir(join(this.#directory, "dist", dirname(STREAM_CLIENT)), { recursive: true });
    await writeFile(join(this.#directory, "dist", `${STREAM_CLIENT}.js`), streamClient);
    for (const { file, find, replace } of this.options.patches ?? []) {
      const path = join(this.#directory, "dist", file);
      const parts = (await readFile(path, "utf8")).split(find);
      if (parts.length !== 2) throw new Error(`the patch no longer applies: ${file} must hold \`${find}\` once`);
      await writeFile(path, parts.join(replace));
    }
  }

  async #replica(name: string): Promise<Actor> {
    const { nodes, timing } = this.options;
    const network = await this.#network();
    const servers = urlsOf(network);
    const access = { ...this.api.access, url: `https://${LOOPBACK}:${network.api.port}` };
    const kubeconfig = join(this.#directory, `${name}.kubeconfig`);
    await writeFile(kubeconfig, kubeconfigText(Object.fromEntries(SOURCES.map((source) => [source, access]))));
    if (name === "embedded") {
      const options = { ...timing, kubeconfig, allContexts: true, workspaces: WORKSPACES, streamReplicas: nodes };
      const task = { options: { ...options, nats: { servers } }, subscriptions: EMBEDDED_SUBSCRIPTIONS };
      return this.#subscriber(name, network, task);
    }
    const flags = {
      kubeconfig,
      workspaces: WORKSPACES.join(),
      nats: servers.join(),
      "stream-replicas": nodes,
      "lease-ttl": `${timing.leaseTtlMs}ms`,
      "watch-timeout": `${timing.watchTimeoutMs}ms`,
      "gone-ttl": `${timing.goneTtlMs}ms`,
      http: "off",
    };
    return this.#command(name, network, ["serve", "--all-contexts"], flags);
  }

  async #gateway(name: string): Promise<Gateway> {
    const network = await this.#network();
    const front = this.#closed(await GatewayFront.start());
    const flags = { listen: `${LOOPBACK}:${front.gatewayPort}`, nats: urlsOf(network).join(), http: "off" };
    return { actor: this.#command(name, network, ["gateway"], flags), front };
  }

  #command(name: string, network: Network, words: readonly string[], flags: object): Actor {
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    return new Actor(name, [join(this.#directory, "dist/src/cli/main.js"), ...words, ...args], network, this.history);
  }

  async #reader(name: string): Promise<Actor> {
    const network = await this.#network();
    return this.#subscriber(name, network, {
      options: { servers: urlsOf(network) },
      gateways: this.gateways.map(({ front }) => `http://${LOOPBACK}:${front.port}`),
      subscriptions: {
        ...REMOTE_SUBSCRIPTIONS,
        ...(this.options.hasSlowGroups && SLOW_SUBSCRIPTIONS),
        ...(this.options.hasGateways && GATEWAY_SUBSCRIPTIONS),
      },
      visitEveryMs: 1_500,
    });
  }

  #subscriber(name: string, network: Network, task: object): Actor {
    const command = [SUBSCRIBER, JSON.stringify({ dist: join(this.#directory, "dist"), ...task })];
    return new Actor(name, command, network, this.history);
  }

  async #network(): Promise<Network> {
    const proxyTo = async ({ port }) => this.#closed(await TcpProxy.start(port));
    const apiFront = this.#closed(await ApiFront.start(this.api));
    return { apiFront, api: await proxyTo(apiFront), nats: await Promise.all(this.broker.nodes.map(proxyTo)) };
  }

  #closed<Thing extends { close(): unknown }>(thing: Thing): Thing {
    this.#closers.push(() => thing.close());
    return thing;
  }
}

function urlsOf({ nats }: Network): string[] {
  return nats.map(({ port }) => `nats://${LOOPBACK}:${port}`);
}
