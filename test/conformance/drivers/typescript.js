// The driver of the TypeScript client, as ../README.md describes it. It is JavaScript, so that it starts without a compiler.
import { createInterface } from "node:readline";
import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import * as client from "contractbus/client";

const KINDS = {
  usage: client.UsageError,
  connection: client.ConnectionError,
  stale: client.StaleError,
  command: client.CommandError,
  closed: client.ClosedError,
};

const OUTCOMES = {
  done: () => undefined,
  requeue: ({ afterMs }) => ({ requeueAfterMs: afterMs }),
  error: () => Promise.reject(new Error("told to fail")),
  terminal: () => Promise.reject(new client.TerminalError("told to fail")),
  crash: () => Promise.reject("told to fail"),
};

const WRITES = {
  create: (events, body) => events.create(body),
  apply: (events, body) => events.apply(body),
  delete: (events, body) => events.delete(body),
  "set-owner": (events, { contract, ...event }) => events.setOwner(event, contract),
  "set-status": (events, { status, ...event }) => events.setStatus(event, status),
};

context.setGlobalContextManager(new AsyncLocalStorageContextManager());

let bus;
let attempts = 0;
const closing = new AbortController();
const running = new Map();
const waiting = new Map();

const print = (line) => console.log(JSON.stringify(line));
const aborted = (signal) => new Promise((resolve) => signal.addEventListener("abort", resolve));
const filtersOf = ({ contract, labels, fields, shard }) => ({ contract, labels, fields, shard });
const listOptionsOf = (call) => ({ ...filtersOf(call), timeoutMs: call.timeoutMs });

function readerOf({ workspace, workspaces, topic }) {
  const scope = workspaces === undefined ? bus.workspace(workspace) : bus.workspaces(workspaces);
  return scope[topic] ?? scope.topic(topic);
}

function signalOf({ id }) {
  running.set(id, new AbortController());
  return running.get(id).signal;
}

async function attempt(id, change, signal) {
  const number = ++attempts;
  const finished = new Promise((resolve) => waiting.set(number, resolve));
  print({ id, attempt: number, change, traceId: trace.getActiveSpan()?.spanContext().traceId });
  const told = await Promise.race([finished, aborted(signal).then(() => undefined)]);
  if (told) return OUTCOMES[told.outcome](told);
  print({ id, cancelled: number });
}

const CALLS = {
  async connect({ options }) {
    bus = await client.connect(options);
  },
  list: (call) => readerOf(call).list(listOptionsOf(call)),
  get: (call) => readerOf(call).get(call.name, listOptionsOf(call)),
  waitFor: (call) => readerOf(call).waitFor(({ name, gone }) => name === call.name && !gone, filtersOf(call)),
  topics: async ({ workspace }) => (await bus.workspace(workspace).topics()).map(({ name }) => name),
  async watch(call) {
    for await (const item of readerOf(call).watch({ ...filtersOf(call), signal: signalOf(call) })) {
      print({ id: call.id, item });
    }
  },
  async observe(call) {
    const { id, concurrency, group, member, memberTimeoutMs } = call;
    const cancelled = aborted(signalOf(call));
    const subscription = readerOf(call).observe((change, { signal }) => attempt(id, change, signal), {
      ...filtersOf(call),
      ...{ concurrency, group, member, memberTimeoutMs },
      onStatus: (item) => print({ id, item }),
      onError: (error, { name }) => print({ id, failed: { name, message: String(error) } }),
    });
    subscription.synced.then(
      () => print({ id, ready: true }),
      () => {},
    );
    await Promise.race([cancelled, aborted(closing.signal)]);
    await subscription.close();
  },
  finish: (call) => waiting.get(call.attempt)(call),
  write: ({ workspace, verb, body }) => WRITES[verb](bus.workspace(workspace).events, body),
  cancel: ({ of }) => running.get(of).abort(),
  async close() {
    await bus?.close();
    closing.abort();
  },
};

async function run(call) {
  try {
    print({ id: call.id, result: (await CALLS[call.call](call)) ?? null });
  } catch (error) {
    const kind = Object.keys(KINDS).find((name) => error instanceof KINDS[name]);
    const { message, code, reason, event } = error;
    print({ id: call.id, error: { kind, message, code, reason, event } });
  }
}

for await (const line of createInterface(process.stdin)) run(JSON.parse(line));
await CALLS.close();
