import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pollUntil } from "../../internal/local-servers/server-process.ts";
import { Child, startProbe } from "./child.ts";
import { type Bridge, LIMIT, OURS } from "./contenders.ts";
import type { Input, Step, Write } from "./input.ts";
import { Playback } from "./playback.ts";
import { readyMade } from "./ready-made.ts";
import { Replica } from "./replica.ts";
import type { Bench } from "./scenario.ts";
import { now, STALL_MS, Stream } from "./stream.ts";

export interface Timing {
  readonly seconds: number;
  /** Of the writing process alone. */
  readonly cpuSeconds: number;
}

/** One contender, one input and a new stream. Each time ends when the server stores the last write. */
export interface Trial {
  readonly name: string;
  readonly stream: Stream;
  readonly child: Child;
  /** From nothing until all is stored. */
  start(): Promise<Timing>;
  play(step: Step): Promise<Timing>;
  close(): Promise<void>;
}

/** Runs `work`, checks that the stream then holds the input's latest state, and cleans up. */
export async function conduct<Kind extends Trial, Result>(
  opening: Promise<Kind>,
  input: Input,
  work: (trial: Kind) => Promise<Result>,
): Promise<Result> {
  const trial = await opening;
  try {
    const result = await work(trial);
    await trial.stream.check(input.latest());
    return result;
  } finally {
    await trial.close();
  }
}

/** Runs `work` once contractbus is ready, and cleans up. The work checks what its subscribers hold. */
export async function whileServed(
  bench: Bench,
  input: Input,
  work: (trial: BridgeTrial) => Promise<void>,
  bridge: Bridge = bench.ours,
): Promise<void> {
  const trial = await BridgeTrial.open(bench, input, bridge);
  try {
    await trial.start();
    await trial.ready();
    await work(trial);
  } finally {
    await trial.close();
  }
}

/** Gives each bridge and the limit a trial in each round, in turn. */
export async function eachContender(bench: Bench, input: Input, work: (trial: Trial) => Promise<void>): Promise<void> {
  for (let round = 0; round < bench.rounds; round++) {
    for (const bridge of await bench.bridges()) await conduct(BridgeTrial.open(bench, input, bridge), input, work);
    if (bench.withLimit) await conduct(LimitTrial.open(bench, input), input, work);
  }
}

export class BridgeTrial implements Trial {
  readonly name: string;
  readonly stream: Stream;
  readonly playback: Playback;
  readonly #command: string[];
  readonly #ipc: boolean | undefined;
  readonly #records: number;
  readonly #stopSignal: NodeJS.Signals;
  #child: Child | undefined;
  #standby: Replica | undefined;

  private constructor(bench: Bench, input: Input, bridge: Bridge, stream: Stream, playback: Playback) {
    this.name = bridge.name;
    this.stream = stream;
    this.playback = playback;
    this.#command = bridge.command(kubeconfigOf(bench, playback), stream.server.url);
    this.#ipc = bridge.ipc;
    this.#records = input.listed.writes.length;
    this.#stopSignal = bridge.name === OURS ? "SIGTERM" : "SIGKILL";
  }

  static async open(bench: Bench, input: Input, bridge: Bridge = bench.ours): Promise<BridgeTrial> {
    const playback = await Playback.start(input);
    await writeFile(kubeconfigOf(bench, playback), playback.kubeconfig);
    return new BridgeTrial(bench, input, bridge, await Stream.start(bench.nats.program), playback);
  }

  get child(): Child {
    assert(this.#child, `${this.name} has not been started`);
    return this.#child;
  }

  /** Starts the process, and waits for nothing. */
  launch(): void {
    this.#child = new Child(this.name, this.#command, { ipc: this.#ipc });
  }

  async start(): Promise<Timing> {
    const startedAt = now();
    this.launch();
    const timing = await timeUntil(this, this.#records, startedAt, 0);
    await pollUntil(`${this.name} to watch`, async () => this.playback.isWatched);
    return timing;
  }

  /** Stops contractbus, and times a new one until it logs that it is ready. */
  async restart(signal = this.#stopSignal): Promise<number> {
    await this.child.stop(signal);
    const startedAt = now();
    this.launch();
    return ((await this.ready()) - startedAt) / 1_000;
  }

  /** Starts a second contractbus, and waits until it has seen the lease held. */
  async addStandby(): Promise<Replica> {
    this.#standby = new Replica(this.#command, { ipc: this.#ipc });
    await this.#standby.logged('"standing by"}');
    return this.#standby;
  }

  /** Resolves once the standby has listed the cluster and watches it. The standby is then the `child`. */
  async killLeader(): Promise<void> {
    await this.child.stop("SIGKILL");
    [this.#child, this.#standby] = [this.#standby, undefined];
    await pollUntil("the leader's watches to end", async () => !this.playback.isWatched);
    const isWatched = async (): Promise<boolean> => {
      this.child.checkRunning();
      return this.playback.isWatched;
    };
    await pollUntil("the standby to watch", isWatched, STALL_MS);
  }

  /** When contractbus logged that it had compared and stored everything. */
  async ready(): Promise<number> {
    const { time } = await this.child.logged<{ time: string }>('"ready"}');
    return new Date(time).getTime();
  }

  async play(step: Step): Promise<Timing> {
    const writes = (await this.stream.written()) + step.writes.length;
    const { cpuSeconds } = this.child;
    const startedAt = now();
    this.playback.play(step);
    return timeUntil(this, writes, startedAt, cpuSeconds);
  }

  async close(): Promise<void> {
    await this.#standby?.stop(this.#stopSignal);
    await this.#child?.stop(this.#stopSignal);
    this.playback.close();
    await this.stream.close();
  }
}

class LimitTrial implements Trial {
  readonly name = LIMIT;
  readonly stream: Stream;
  readonly child = startProbe("limit");
  readonly #directory: string;
  readonly #input: Input;

  private constructor(bench: Bench, input: Input, stream: Stream) {
    this.stream = stream;
    this.#directory = bench.directory;
    this.#input = input;
  }

  static async open(bench: Bench, input: Input): Promise<LimitTrial> {
    const trial = new LimitTrial(bench, input, await Stream.start(bench.nats.program));
    await trial.child.call("connect", trial.stream.server.port);
    return trial;
  }

  start(): Promise<Timing> {
    return this.play(this.#input.listed);
  }

  async play({ writes }: { writes: readonly Write[] }): Promise<Timing> {
    const { file, ends } = await readyMade(writes, this.#directory);
    await this.child.call("load", file, ends);
    const total = (await this.stream.written()) + writes.length;
    const { cpuSeconds } = this.child;
    const startedAt = now();
    await this.child.call("send");
    return timeUntil(this, total, startedAt, cpuSeconds);
  }

  async close(): Promise<void> {
    await this.child.stop();
    await this.stream.close();
  }
}

function kubeconfigOf({ directory }: Bench, { port }: Playback): string {
  return join(directory, `kubeconfig-${port}`);
}

/** A contender that writes more than it must would reach the count early, so that fails the run. */
async function timeUntil(trial: Trial, writes: number, startedAt: number, cpuBefore: number): Promise<Timing> {
  const { name, stream, child } = trial;
  const endedAt = await stream.reached(writes, child.checkRunning);
  const cpuSeconds = child.cpuSeconds - cpuBefore;
  assert.equal(await stream.written(), writes, `${name} wrote some record twice`);
  return { seconds: (endedAt - startedAt) / 1_000, cpuSeconds };
}
