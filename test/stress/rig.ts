import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../api/errors.ts";
import { every, pause } from "../../internal/async/index.ts";
import { temporaryDirectory } from "../../internal/local-servers/leftovers.ts";
import type { Child } from "../bench/child.ts";
import { Playback } from "../bench/playback.ts";
import { TcpProxy } from "../support/proxy.ts";
import { Broker } from "./broker.ts";
import { Cluster } from "./cluster.ts";
import { Leader } from "./leader.ts";
import { Probe } from "./probe.ts";
import { addQuietTenant } from "./quiet-tenant.ts";
import type { Scenario } from "./scenario.ts";

const START_SECONDS = 90;
const LIMIT_SECONDS = 240;
/** A process that grows past this ends its scenario, before it can harm the machine. */
const LIMIT_MEBIBYTES = 2_048;
const POLL_MS = 200;

export interface Programs {
  /** The root of a built checkout. */
  readonly build: string;
  readonly natsServer: string;
}

/** One scenario's servers and processes, all new and all on loopback. It bounds their time and memory. */
export class Rig {
  readonly cluster = new Cluster();
  broker!: Broker;
  leader!: Leader;
  /** It takes the lease if the leader ever looks dead. */
  standby!: Leader;
  /** Stands between the leader and NATS, if the scenario slows that link. */
  uplink: TcpProxy | undefined;
  /** The most that the leader has had resident since its start. */
  peakMebibytes = 0;
  readonly #programs: Programs;
  readonly #ending = new AbortController();
  readonly #children: Child[] = [];
  readonly #closers: (() => unknown)[] = [];

  constructor(programs: Programs) {
    this.#programs = programs;
  }

  /** Aborts when the rig closes, or passes one of its bounds. */
  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** Resolves once the leader has stored every record, and the standby has seen its lease. */
  async start(scenario: Scenario): Promise<void> {
    const { cluster } = this;
    addQuietTenant(cluster);
    scenario.populate(cluster);
    const directory = await temporaryDirectory("stress");
    this.#closers.push(directory.remove);
    const playback = this.#closing(await Playback.start(cluster));
    cluster.onChange = (change) => playback.play(change);
    const kubeconfig = join(directory.path, "kubeconfig");
    await writeFile(kubeconfig, playback.kubeconfig);

    this.broker = this.#closing(await Broker.start(this.#programs.natsServer, directory.path, scenario.storeBytes));
    if (scenario.uplinkMegabits) this.uplink = await this.proxy();
    const login = this.broker.login("leader", this.uplink?.port);
    const setup = { build: this.#programs.build, kubeconfig, flags: scenario.flags ?? [] };
    this.leader = await Leader.start({ ...setup, login });
    this.adopt(this.leader.process);
    const deadline = performance.now() + LIMIT_SECONDS * 1_000;
    every(POLL_MS, () => this.#checkBounds(deadline), { signal: this.signal }).catch((error) =>
      this.#ending.abort(error),
    );

    const isStored = async () => playback.isWatched && (await this.broker.stream()).messages > cluster.size;
    assert(await this.within(START_SECONDS, isStored), `the leader did not store the cluster in ${START_SECONDS} s`);
    this.standby = await Leader.start({ ...setup, login: this.broker.login("standby") });
    this.adopt(this.standby.process);
    await this.standby.process.logged("standing by");
  }

  probe<Offered extends Record<string, (...args: never[]) => unknown>>(name: string): Probe<Offered> {
    const probe = new Probe<Offered>(name, this.#programs.build);
    this.adopt(probe.process);
    return probe;
  }

  /** Bounds the process, and ends it with the rig. It must run until then. */
  adopt(child: Child): void {
    this.#children.push(child);
    this.#closers.push(() => child.stop());
  }

  /** A proxy in front of NATS. */
  async proxy(): Promise<TcpProxy> {
    return this.#closing(await TcpProxy.start(this.broker.server.port));
  }

  async sleep(seconds: number): Promise<void> {
    await pause(seconds * 1_000, this.signal);
    this.signal.throwIfAborted();
  }

  /** Whether the condition came true in time. One that throws is not true yet, since a stalled server times out. */
  async within(seconds: number, condition: () => Promise<boolean>): Promise<boolean> {
    const deadline = performance.now() + seconds * 1_000;
    while (!(await condition().catch(() => false))) {
      if (performance.now() > deadline) return false;
      await this.sleep(POLL_MS / 1_000);
    }
    return true;
  }

  /** Calls `step` with each index below `total`, at a steady rate. */
  async paced(total: number, perSecond: number, step: (index: number) => void): Promise<void> {
    const batch = Math.ceil(perSecond / 50);
    const start = performance.now();
    for (let index = 0; index < total; index++) {
      if (index % batch === 0) await this.sleep(Math.max(0, index / perSecond - (performance.now() - start) / 1_000));
      step(index);
    }
  }

  async close(): Promise<void> {
    this.#ending.abort(new Error("the scenario has ended"));
    for (const close of this.#closers.splice(0).reverse()) {
      await Promise.resolve(close()).catch((error) => console.error(`could not clean up: ${messageOf(error)}`));
    }
  }

  #closing<Thing extends { close(): unknown }>(thing: Thing): Thing {
    this.#closers.push(() => thing.close());
    return thing;
  }

  #checkBounds(deadline: number): void {
    for (const child of this.#children) child.checkRunning();
    this.peakMebibytes = this.leader.process.peakMegabytes || this.peakMebibytes;
    const isTooLarge = this.#children.some(({ peakMegabytes }) => peakMegabytes > LIMIT_MEBIBYTES);
    assert(!isTooLarge, `stopped, since a process took over ${LIMIT_MEBIBYTES} MiB`);
    assert(performance.now() < deadline, `stopped after ${LIMIT_SECONDS} s`);
  }
}
