import { spawn } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { killAfterThisProcess } from "../../internal/local-servers/leftovers.ts";
import { cleanUp } from "./cleanup.ts";
import { eventually } from "./eventually.ts";
import { shared } from "./shared.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export interface RunOptions {
  /** Added to the environment; `undefined` removes a variable. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  /** All of standard input. With `null`, that stays open. */
  input?: string | null;
}

export interface Finished {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/** Builds the package, once in a run, and gives the path of `dist`. */
export async function builtPackage(): Promise<string> {
  await shared("dist");
  return join(ROOT, "dist");
}

/** Builds the console, once in a run. Every gateway serves it from then on. */
export async function builtConsole(): Promise<void> {
  await shared("console");
}

/** Keeps a child away from the settings and the cluster of whoever runs the tests. */
function neutralEnvironment(program: string): NodeJS.ProcessEnv {
  const personal = /^(CONTRACTBUS_|KUBERNETES_|OTEL_|NATS_URL$|FORCE_COLOR$|NO_COLOR$)/;
  const kept = Object.entries(process.env).filter(([name]) => !personal.test(name));
  // Reading extra CAs can take most of Node's start-up, and only package managers need them here.
  const trust = program === process.execPath && { NODE_EXTRA_CA_CERTS: undefined };
  return { ...Object.fromEntries(kept), ...trust, KUBECONFIG: join(ROOT, "no-such-kubeconfig") };
}

/** Starts any program. It is killed when the test ends. */
export function startProgram(program: string, args: readonly string[], { env, cwd, input }: RunOptions = {}) {
  const child = spawn(program, args, { cwd, env: { ...neutralEnvironment(program), ...env } });
  const callOffKill = child.pid === undefined ? undefined : killAfterThisProcess(child.pid);
  const output = { stdout: "", stderr: "" };
  let ended = false;
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text));
  child.on("error", (error) => (output.stderr += error.message));
  child.stdin.on("error", () => {});
  if (input !== null) child.stdin.end(input);
  const finished = new Promise<Finished>((resolve) => {
    child.once("close", (code, signal) => {
      ended = true;
      callOffKill?.();
      resolve({ code, signal, ...output });
    });
  });

  function stop(signal: NodeJS.Signals = "SIGTERM"): Promise<Finished> {
    child.kill(signal);
    return finished;
  }

  /** Waits until standard output or standard error matches. Fails at once if the program ends first. */
  async function printed(pattern: RegExp, timeoutMs = 60_000): Promise<RegExpMatchArray> {
    const find = () => output.stdout.match(pattern) ?? output.stderr.match(pattern);
    await eventually(() => ended || find() !== null, timeoutMs).catch(() => {});
    const match = find();
    if (!match) throw new Error(`${pattern} was not printed:\n${output.stdout}\n${output.stderr}`);
    return match;
  }

  /** Each complete line of standard output so far, parsed. */
  function jsonLines() {
    const lines = output.stdout.split("\n").slice(0, -1);
    return lines.map((line) => JSON.parse(line));
  }

  cleanUp(() => stop("SIGKILL"));
  return { child, output, finished, stop, printed, jsonLines };
}

export function runProgram(program: string, args: readonly string[], options?: RunOptions): Promise<Finished> {
  return startProgram(program, args, options).finished;
}

/** Starts the built `contractbus`: its bundle, or the shipped files for a test that looks into Node with NODE_OPTIONS. */
export async function startCli(args: readonly string[], options?: RunOptions) {
  const main = options?.env?.NODE_OPTIONS ? join(await builtPackage(), "src/cli/main.js") : await shared<string>("cli");
  return startProgram(process.execPath, [main, ...args], options);
}

export async function runCli(args: readonly string[], options?: RunOptions): Promise<Finished> {
  return (await startCli(args, options)).finished;
}
