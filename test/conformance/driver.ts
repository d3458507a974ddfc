// The suite's end of a driver's standard input and output.
import { createInterface } from "node:readline";
import PQueue from "p-queue";
import { eventually, startProgram } from "../support/index.ts";
import { COMMANDS } from "./languages.ts";

export type Driver = ReturnType<typeof startDriver>;
export type Subscription = ReturnType<Driver["watch"]>;

/** `label` names the driver in failures. */
export function startDriver(language: string, label = language) {
  const [program, ...args] = COMMANDS[language];
  const { child, output, finished, stop } = startProgram(program, args, { input: null });
  const listeners = new Map<number, (line) => void>();
  createInterface(child.stdout).on("line", (text) => {
    const line = JSON.parse(text);
    listeners.get(line.id)(line);
  });

  /** A failed call rejects with an Error that has the fields of the driver's `error`. */
  function send(call: string, body: object, onLine?: (line) => void) {
    const id = listeners.size + 1;
    const ended = new Promise((resolve, reject) => {
      listeners.set(id, (line) => {
        if (line.error) reject(Object.assign(new Error(), line.error, { message: `${label}: ${line.error.message}` }));
        else if ("result" in line) resolve(line.result);
        else onLine(line);
      });
      finished.then(() => reject(new Error(`${label} exited during ${call}:\n${output.stderr}`)));
    });
    child.stdin.write(`${JSON.stringify({ id, call, ...body })}\n`);
    return { id, ended };
  }

  const call = (name: string, body: object = {}) => send(name, body).ended;

  /** `decide` gives an attempt's outcome, or nothing to leave it running until its `finish` is called. */
  function subscribe(kind: string, body: object, decide?: (attempt) => string | undefined) {
    const seen = { items: [], attempts: [], failures: [], ready: false };
    const { id, ended } = send(kind, body, (line) => {
      if (line.item) seen.items.push(line.item);
      if (line.failed) seen.failures.push(line.failed);
      if (line.ready) seen.ready = true;
      if (line.cancelled) seen.attempts.find(({ number }) => number === line.cancelled).state = "cancelled";
      if (line.attempt) begin(line);
    });
    let failure: Error | undefined;
    ended.catch((error) => (failure = error));

    function begin({ attempt: number, change, traceId }): void {
      function finish(outcome = "done", afterMs?: number) {
        attempt.state = outcome;
        // The driver may be killed first.
        call("finish", { attempt: number, outcome, afterMs }).catch(() => {});
      }
      const attempt = { number, name: change.name, change, traceId, state: "running", finish };
      seen.items.push({ type: "change", change });
      seen.attempts.push(attempt);
      const outcome = decide(attempt);
      if (outcome) finish(outcome);
    }

    const changes = () => seen.items.flatMap(({ change }) => change ?? []);
    const held = () =>
      [...new Map(changes().map((change) => [change.key, change])).values()].filter(({ gone }) => !gone);
    const status = (source?: string) =>
      seen.items.findLast((item) => !item.change && (source === undefined || item.source === source));
    /** Such as `+a`, `-a`, `synced` and `stale:source-down`. */
    const story = () =>
      seen.items.map(({ type, change, reason }) =>
        change ? `${change.gone ? "-" : "+"}${change.name}` : reason ? `${type}:${reason}` : type,
      );
    const until = <Result>(check: () => Result) =>
      eventually(() => check() || false).catch((cause) => {
        const told = `${story().slice(-30).join(" ")}\n${failure ?? ""}\n${output.stderr}`;
        throw new Error(`${label} was told: ${told}`, { cause });
      });

    return {
      label,
      seen,
      ended,
      changes,
      held,
      status,
      story,
      until,
      names: () => namesOf(held()),
      /** The story without its statuses. */
      told: () => story().filter((word) => /^[+-]/.test(word)),
      running: () => seen.attempts.filter(({ state }) => state === "running"),
      attemptsAt: (name: string) => seen.attempts.filter((attempt) => attempt.name === name),
      synced: () => until(() => status()?.type === "synced"),
      stale: (reason?: string) => until(() => status()?.type === "stale" && (!reason || status().reason === reason)),
      cancel: () => call("cancel", { of: id }).then(() => ended),
    };
  }

  return {
    label,
    output,
    call,
    kill: () => stop("SIGKILL"),
    exit() {
      child.stdin.end();
      return finished;
    },
    watch: (body: object) => subscribe("watch", body),
    observe: (body: object, decide = (_attempt): string | undefined => "done") => subscribe("observe", body, decide),
  };
}

/** Dozens of programs that started at once would starve this process, and so the leaders and proxies that run in it. */
const starting = new PQueue({ concurrency: 2 });

export function connected(language: string, options: object, label = language): Promise<Driver> {
  return starting.add(async () => {
    const driver = startDriver(language, label);
    await driver.call("connect", { options });
    return driver;
  });
}

export const namesOf = (changes): string[] => changes.map(({ name }) => name).sort();

/** Runs one step for each client at once, and gives the results in order. */
export const forAll = <Item, Result>(items: readonly Item[], step: (item: Item, index: number) => Result) =>
  Promise.all(items.map(step));
