import { type ChildProcess, spawn } from "node:child_process";
import { basename } from "node:path";
import { every } from "../async/index.ts";
import { killAfterThisProcess } from "./leftovers.ts";

const READY_TIMEOUT_MS = 120_000;
const POLL_INTERVAL_MS = 25;
const STOP_GRACE_MS = 10_000;
const KEPT_OUTPUT_CHARACTERS = 64 * 1024;
/** How a Go program begins its last words. They can be far longer than the output that is kept, and the start says most. */
const GO_PANIC = /^(?:panic|fatal error|SIG[A-Z]+): .*/ms;
const KEPT_PANIC_CHARACTERS = 8 * 1024;
/** A server that panics more often than this between two calls of `start` stays down. */
const MAX_RESTARTS = 5;

interface Running {
  readonly child: ChildProcess;
  readonly ended: Promise<void>;
  isStopping: boolean;
}

/** Calls `isDone` until it returns true. Rejects if it throws, or after `timeoutMs`. */
export async function pollUntil(
  awaited: string,
  isDone: () => Promise<boolean>,
  timeoutMs = READY_TIMEOUT_MS,
): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  const done = new AbortController();
  const ask = async (): Promise<void> => {
    if (await isDone()) done.abort();
    else if (performance.now() > deadline) throw new Error(`waited ${timeoutMs / 1000} s for ${awaited}`);
  };
  await every(POLL_INTERVAL_MS, ask, { signal: done.signal });
}

/** A server that can be stopped and started again with the same arguments, and that never outlives this process. */
export class ServerProcess {
  readonly #program: string;
  readonly #args: readonly string[];
  readonly #isReady: () => Promise<boolean>;
  readonly #onPanic: ((panic: string) => void) | undefined;
  #running: Running | undefined;
  #restartsLeft = 0;
  #output = "";

  /**
   * A rejection of `isReady` means that the server is not ready yet. With `onPanic`, a server that dies of a Go panic is
   * reported and, unless it was being stopped, started again, as a service manager would do.
   */
  constructor(
    program: string,
    args: readonly string[],
    isReady: () => Promise<boolean>,
    onPanic?: (panic: string) => void,
  ) {
    this.#program = program;
    this.#args = args;
    this.#isReady = isReady;
    this.#onPanic = onPanic;
  }

  /** Undefined while the server is stopped. */
  get pid(): number | undefined {
    return this.#running?.child.pid;
  }

  /** The end of what the server has printed since it last started. */
  get output(): string {
    return this.#output;
  }

  /** Resolves once the server is ready. */
  async start(): Promise<void> {
    const name = basename(this.#program);
    this.#restartsLeft = MAX_RESTARTS;
    if (!this.#running) this.#spawn();
    try {
      await pollUntil(`${name} to start`, () => {
        if (this.#running) return this.#isReady().catch(() => false);
        throw new Error(`${name} stopped while starting:\n${this.#output.trim().split("\n").slice(-5).join("\n")}`);
      });
    } catch (error) {
      await this.stop("SIGKILL");
      throw error;
    }
  }

  /** Resolves once the server has ended. If it still runs after a grace period, it gets SIGKILL. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    if (!this.#running) return;
    this.#running.isStopping = true;
    const { child, ended } = this.#running;
    const killTimer = setTimeout(() => child.kill("SIGKILL"), STOP_GRACE_MS);
    child.kill(signal);
    child.kill("SIGCONT");
    await ended;
    clearTimeout(killTimer);
  }

  signal(signal: NodeJS.Signals): void {
    this.#running?.child.kill(signal);
  }

  #spawn(): void {
    // The child is detached, so that Ctrl-C reaches only this process, which can then close its clients before their servers.
    // etcd takes settings from any ETCD_* variable, so the environment is not passed on.
    const { PATH, HOME, GOGC } = process.env;
    const child = spawn(this.#program, this.#args, {
      detached: true,
      stdio: ["ignore", "pipe", "pipe"],
      env: { PATH, HOME, GOGC },
    });
    const cancelKill = child.pid === undefined ? undefined : killAfterThisProcess(child.pid);
    let panic: string | undefined;
    const keep = (text: string): void => {
      panic = (panic ? panic + text : GO_PANIC.exec(this.#output + text)?.[0])?.slice(0, KEPT_PANIC_CHARACTERS);
      this.#output = (this.#output + text).slice(-KEPT_OUTPUT_CHARACTERS);
    };
    this.#output = "";
    for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", keep);
    child.on("error", (error) => keep(error.message));
    const ended = new Promise<void>((resolve) => {
      child.once("close", () => {
        cancelKill?.();
        this.#running = undefined;
        resolve();
        if (!panic || !this.#onPanic) return;
        // With no wait in between, `stop` always finds either the old process or the new one.
        if (!running.isStopping && this.#restartsLeft-- > 0) this.#spawn();
        this.#onPanic(panic);
      });
    });
    const running: Running = { child, ended, isStopping: false };
    this.#running = running;
  }
}

/** The body of a 2xx answer from a server's own status page. Rejects on anything else. */
export async function readStatusPage(url: string): Promise<string> {
  const response = await fetch(url, { signal: AbortSignal.timeout(5_000) });
  const body = await response.text();
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return body;
}
