import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { killAfterThisProcess } from "../../internal/local-servers/leftovers.ts";
import type { TcpProxy } from "../support/proxy.ts";
import type { ApiFront } from "./api-front.ts";
import { type History, now } from "./history.ts";
import { Recorder } from "./recorder.ts";

const VITALS = new URL("./programs/vitals.js", import.meta.url).href;

export interface LogLine {
  readonly at: number;
  readonly msg: string;
  readonly [field: string]: unknown;
}

export interface Vitals {
  readonly heapBytes: number;
  readonly residentBytes: number;
  /** Sockets, and a fixed number of other files. */
  readonly descriptors: number;
}

/** Each process has its own ways to the servers, so that they can fail for it alone. */
export interface Network {
  /** One for each node. */
  readonly nats: readonly TcpProxy[];
  readonly api: TcpProxy;
  readonly apiFront: ApiFront;
}

interface Running {
  readonly child: ChildProcess;
  readonly recorder: Recorder;
  readonly ended: Promise<unknown>;
  isStopping: boolean;
}

/** A replica, a gateway or a subscriber, in a process of its own. It puts what its subscriptions are told in the history. */
export class Actor {
  readonly name: string;
  readonly network: Network;
  readonly log: LogLine[] = [];
  /** The lasting subscriptions of the running process. */
  present: string[] = [];
  readonly #command: readonly string[];
  readonly #history: History;
  #running: Running | undefined;
  #lives = 0;

  constructor(name: string, command: readonly string[], network: Network, history: History) {
    this.name = name;
    this.network = network;
    this.#command = command;
    this.#history = history;
  }

  start(): void {
    const [program, ...args] = this.#command;
    const child = fork(program, args, {
      execArgv: ["--expose-gc", "--import", VITALS],
      stdio: ["ignore", "ignore", "pipe", "ipc"],
      env: {},
      detached: true,
    });
    const callOffKill = killAfterThisProcess(child.pid as number);
    const life = `${this.name}#${++this.#lives}`;
    const recorder = new Recorder(life, this.#history);
    this.present = recorder.present;
    child.on("error", () => {});
    child.on("message", (report) => recorder.take(report));
    createInterface(child.stderr).on("line", (line) => this.log.push({ ...parseLine(line), at: now() }));
    const ended = new Promise((resolve) => child.once("close", (code, signal) => resolve(code ?? signal))).then(
      (how) => {
        callOffKill();
        recorder.ended();
        if (!running.isStopping) this.#history.crashes.push(`${life} (${how})`);
      },
    );
    const running = { child, recorder, ended, isStopping: false };
    this.#running = running;
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    if (!this.#running) return;
    this.#running.isStopping = true;
    this.signal(signal);
    await this.#running.ended;
  }

  signal(signal: NodeJS.Signals): void {
    this.#running?.recorder.signalling(signal);
    this.#running?.child.kill(signal);
  }

  /** Makes its observers hang, or lets them return. */
  stallObservers(stalled: boolean): void {
    this.#running?.child.send({ stalled });
  }

  /** Resolves once all that it has reported so far is in the history. */
  async flush(): Promise<void> {
    if (this.#running?.child.connected) await Promise.race([this.#ask("nothing"), this.#running.ended]);
  }

  vitals(): Promise<Vitals> {
    return this.#ask("vitals");
  }

  async #ask(question: "nothing" | "vitals") {
    const child = this.#running?.child as ChildProcess;
    child.on("message", function relay({ answer }) {
      if (answer) child.off("message", relay).emit("answer", answer);
    });
    child.send({ question });
    return (await once(child, "answer", { signal: AbortSignal.timeout(90_000) }))[0];
  }
}

function parseLine(line: string): { msg: string } {
  try {
    return { msg: "", ...JSON.parse(line) };
  } catch {
    return { msg: line };
  }
}
