// Adopts each outbound event, waits for its contract to be Held, and moves it from Pending to Published to Submitted.
//
//   npx tsx examples/requester/requester.ts WORKSPACE SUBMIT_URL [GROUP]
import { createHash } from "node:crypto";
import {
  type BusClient,
  type Change,
  CommandError,
  type ComputeContract,
  type ContractEvent,
  type ContractEventStatus,
  connect,
} from "contractbus/client";

const [workspace, submitUrl = "", group] = process.argv.slice(2);
if (!workspace || !URL.canParse(submitUrl)) throw new Error("usage: requester.ts WORKSPACE SUBMIT_URL [GROUP]");

const open = {
  /** Needs a NATS credential, and a bus that runs with --allow-writes. */
  remote: (): Promise<BusClient> => connect({ servers: process.env.CONTRACTBUS_NATS }),
  /** Needs $KUBECONFIG, and no NATS. */
  async embedded(): Promise<BusClient> {
    const bus = (await import("contractbus")).createBus({});
    await bus.start();
    return bus;
  },
};

const bus = await open.remote(); // The one line to change: open.embedded() runs the same worker in process.
const { events } = bus.workspace(workspace);

/** The last reply to a write, by record. Reads lag writes, and an older state must not undo a step. */
const written = new Map<string, ContractEvent>();

events.observe(reconcile, {
  group,
  onStatus: (status) => console.log(status.type === "synced" ? "synced" : `stale: ${status.reason}`),
  onError: (error, { name }) => console.error(`${name}: ${error}`),
});
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void bus.close());

/** Takes one step. Each write comes back as a change, which brings the next step, here or in another member. */
async function reconcile(change: Change<"events">, { signal }: { signal: AbortSignal }) {
  if (change.gone || change.truncated) return void written.delete(change.key);
  const { key, contract } = change;
  const event = furthest(change.event, written.get(key));
  if (event.metadata.deletionTimestamp) return;
  try {
    if (contract && !event.metadata.ownerReferences?.some(({ uid }) => uid === contract.metadata.uid)) {
      return void (await events.setOwner(event.metadata, contract.metadata));
    }
    if (event.spec?.direction === "inbound" || isFinished(event)) return void written.delete(key);
    const requeueAfterMs = retryAt(statusOf(event)) - Date.now();
    if (requeueAfterMs > 0) return { requeueAfterMs };
    const status = { ...(await nextStatus(event, contract, signal)), observedGeneration: event.metadata.generation };
    written.set(key, await events.setStatus(event.metadata, status));
    console.log(`${change.name}: ${status.phase}`);
  } catch (error) {
    // The event was deleted or replaced meanwhile, and that change is on its way. Anything else is retried.
    if (!(error instanceof CommandError && ["not-found", "conflict"].includes(error.code))) throw error;
  }
}

async function nextStatus(
  event: ContractEvent,
  contract: ComputeContract | null,
  signal: AbortSignal,
): Promise<ContractEventStatus> {
  const status = statusOf(event);
  const phase = contract?.status?.phase;
  if (phase === "Released" || phase === "Failed") return { ...status, phase: "Failed", message: `contract ${phase}` };
  if (status.record) return contract ? submit(event, signal) : { ...status, phase: "Failed", message: "contract gone" };
  if (phase !== "Held") return { phase: "Pending", message: "waiting for the contract to be Held" };
  return { phase: "Published", record: publish(event) };
}

/** A real requester writes an AT Protocol record here. Its key follows from the event, so a repeat is harmless. */
function publish({ metadata, spec }: ContractEvent): { uri: string; cid: string } {
  return {
    uri: `at://did:web:requester.example/${spec?.nsid}/${metadata.uid}-${metadata.generation}`,
    cid: createHash("sha256").update(JSON.stringify(spec)).digest("hex"),
  };
}

/** A crash after the request repeats it, so the receiver should take each record's URI once. */
async function submit(event: ContractEvent, signal: AbortSignal): Promise<ContractEventStatus> {
  const { record, submit: before } = statusOf(event);
  const answer = await fetch(submitUrl, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ name: event.metadata.name, record }),
    signal: AbortSignal.any([signal, AbortSignal.timeout(10_000)]),
  }).then(
    async (response) => (await response.body?.cancel()) ?? response.status,
    (error: Error) => error.message,
  );
  signal.throwIfAborted();
  const now = new Date().toISOString();
  const attempt = { attempts: (before?.attempts ?? 0) + 1, lastAttemptAt: now };
  if (typeof answer === "number" && answer < 300) {
    return { phase: "Submitted", record, submit: { ...attempt, submittedAt: now } };
  }
  const isRefused = typeof answer === "number" && answer < 500 && answer !== 429;
  return { phase: isRefused ? "Failed" : "Published", record, submit: { ...attempt, lastError: String(answer) } };
}

/** 2 s after the first failure, doubling to 60 s. It follows from the status, so it holds across restarts. */
function retryAt({ submit }: ContractEventStatus): number {
  if (!submit?.attempts || !submit.lastAttemptAt) return 0;
  return Date.parse(submit.lastAttemptAt) + Math.min(60, 2 ** submit.attempts) * 1000;
}

/** An edited spec starts again from nothing. */
function statusOf({ metadata, status }: ContractEvent): ContractEventStatus {
  return status && status.observedGeneration === metadata.generation ? status : {};
}

function isFinished(event: ContractEvent): boolean {
  return ["Submitted", "Failed"].includes(statusOf(event).phase ?? "");
}

function furthest(seen: ContractEvent, own: ContractEvent | undefined): ContractEvent {
  const steps = (event: ContractEvent): number => {
    const { record, submit } = statusOf(event);
    return isFinished(event) ? Number.POSITIVE_INFINITY : (record ? 1 : 0) + (submit?.attempts ?? 0);
  };
  const isSameSpec = own?.metadata.uid === seen.metadata.uid && own.metadata.generation === seen.metadata.generation;
  return isSameSpec && steps(own) > steps(seen) ? own : seen;
}
