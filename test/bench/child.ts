import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { killAfterThisProcess } from "../../internal/local-servers/leftovers.ts";
import { pollUntil } from "../../internal/local-servers/server-process.ts";

const CALL_LIMIT_MS = 180_000;
const CLOCK_TICKS_A_SECOND = 100;

export function pathOf(relative: string): string {
  return fileURLToPath(new URL(relative, import.meta.url));
}

export function cpuSecondsOf(pid: number | undefined): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8")
    .replace(/^.*\) /, "")
    .split(" ")
    .slice(11, 13);
  return (Number(user) + Number(system)) / CLOCK_TICKS_A_SECOND;
}

/** Milliseconds on a clock that all processes share, and that is never set. */
export function stamp(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

/** A process under measurement, which never outlives the benchmark. Its memory and CPU time are read from Linux. */
export class Child {
  readonly #name: string;
  readonly #process: ChildProcess;
  readonly #ended: Promise<unknown>;
  #output = "";

  constructor(name: string, [program = "", ...args]: readonly string[], { ipc = false } = {}) {
    this.#name = name;
    // No CONTRACTBUS_* variable or NODE_OPTIONS may change what is measured.
    this.#process = spawn(program, args, {
      env: { PATH: process.env.PATH },
      cwd: pathOf("../.."),
      stdio: ["ignore", "ignore", "pipe", ipc ? "ipc" : "ignore"],
    });
    this.#process.stderr?.setEncoding("utf8").on("data", (text) => {
      this.#output = (this.#output + text).slice(-4_000);
    });
    this.#ended = once(this.#process, "close").then(killAfterThisProcess(this.#process.pid ?? 0));
  }

  /** The end of its standard error. */
  get output(): string {
    return this.#output;
  }

  get peakMegabytes(): number {
    return this.#kibibytes("VmHWM") / 1024;
  }

  get residentBytes(): number {
    return this.#kibibytes("VmRSS") * 1024;
  }

  get cpuSeconds(): number {
    return cpuSecondsOf(this.#process.pid);
  }

  /** From sockets and files alike. */
  get bytesRead(): number {
    return Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${this.#process.pid}/io`, "utf8"))?.[1]);
  }

  readonly checkRunning = (): void => {
    if (this.#process.exitCode !== null || this.#process.signalCode !== null) throw this.#death();
  };

  /** Waits for a JSON line of its standard error that holds this text. */
  async logged<Line>(text: string): Promise<Line> {
    const line = () => this.#output.split("\n").find((line) => line.includes(text) && line.endsWith("}"));
    await pollUntil(`${this.#name} to log ${text}`, async () => {
      this.checkRunning();
      return line() !== undefined;
    });
    return JSON.parse(line() ?? "");
  }

  /** Calls a function that the child gave to `offer`. One call at a time. */
  async call<Result>(name: string, ...args: unknown[]): Promise<Result> {
    this.#process.send({ name, args });
    const answered = once(this.#process, "message", { signal: AbortSignal.timeout(CALL_LIMIT_MS) });
    const answer = await Promise.race([answered, this.#ended.then(() => undefined)]);
    if (!answer) throw this.#death();
    return answer[0].result;
  }

  async stop(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    this.#process.kill(signal);
    await this.#ended;
  }

  #kibibytes(field: string): number {
    return Number(
      new RegExp(`${field}:\\s*(\\d+) kB`).exec(readFileSync(`/proc/${this.#process.pid}/status`, "utf8"))?.[1],
    );
  }

  #death(): Error {
    return new Error(`${this.#name} ended early:\n${this.#output}`);
  }
}

/** Starts a file of probes/, whose own start is never timed. */
export function startProbe(name: string): Child {
  return new Child(name, [process.execPath, "--import", "tsx", pathOf(`probes/${name}.ts`)], { ipc: true });
}

/** In a probe: answers the benchmark's calls. A throw ends the process, and so the run. */
export function offer(functions: Record<string, (...args: never[]) => unknown>): void {
  process.on("message", async ({ name, args }: { name: string; args: never[] }) => {
    process.send?.({ result: await functions[name]?.(...args) });
  });
}
