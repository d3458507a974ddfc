import { type ChildProcess, spawn } from "node:child_process";
import { basename } from "node:path";
import { every } from "../async/index.ts";
import { killAfterThisProcess } from "./leftovers.ts";

const READY_TIMEOUT_MS = 120_000;
const POLL_INTERVAL_MS = 25;
const STOP_GRACE_MS = 10_000;
const KEPT_OUTPUT_CHARACTERS = 64 * 1024;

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
  #running: { readonly child: ChildProcess; readonly ended: Promise<void> } | undefined;
  #output = "";

  /** A rejection of `isReady` means that the server is not ready yet. */
  constructor(program: string, args: readonly string[], isReady: () => Promise<boolean>) {
    this.#program = program;
    this.#args = args;
    this.#isReady = isReady;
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
    const { PATH, HOME } = process.env;
    const child = spawn(this.#program, this.#args, {
      detached: true,
      stdio: ["ignore", "pipe", "pipe"],
      env: { PATH, HOME },
    });
    const cancelKill = child.pid === undefined ? undefined : killAfterThisProcess(child.pid);
    const keep = (text: string): void => {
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
      });
    });
    this.#running = { child, ended };
  }
}

/** The body of a 2xx answer from a server's own status page. Rejects on anything else. */
export async function readStatusPage(url: string): Promise<string> {
  const response = await fetch(url, { signal: AbortSignal.timeout(5_000) });
  const body = await response.text();
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return body;
}
