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

const SUBMIT_TIMEOUT_MS = 10_000;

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

events.observe(reconcile, {
  group,
  onStatus: (status) => console.log(status.type === "synced" ? "synced" : `stale: ${status.reason}`),
  onError: (error, { name }) => console.error(`${name}: ${error}`),
});
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void bus.close());

/**
 * Takes one step. Each write comes back as a change, which brings the next step, here or in another member.
 * Reads lag writes, so `event` may be outdated. A step names the version that it follows from, and fails if it is.
 */
async function reconcile(change: Change<"events">, { signal }: { signal: AbortSignal }) {
  if (change.gone || change.truncated || change.event.metadata.deletionTimestamp) return;
  const { event, contract } = change;
  const { name, uid, generation, resourceVersion, ownerReferences = [] } = event.metadata;
  const record = async (status: ContractEventStatus, ifVersion?: string): Promise<void> => {
    await events.setStatus({ name, uid, ifVersion }, { ...status, observedGeneration: generation });
    console.log(`${name}: ${status.phase}`);
  };
  try {
    if (contract && !ownerReferences.some((owner) => owner.uid === contract.metadata.uid)) {
      return void (await events.setOwner(event.metadata, contract.metadata));
    }
    if (event.spec?.direction === "inbound" || isFinished(event)) return;
    const requeueAfterMs = nextStepAt(event) - Date.now();
    if (requeueAfterMs > 0) return { requeueAfterMs };
    const status = nextStatus(event, contract);
    await record(status, resourceVersion);
    // Only the one who has recorded an attempt makes it. Its outcome is unconditional, or a new label could undo it.
    if (isSubmitting(status)) await record(await submit(name, status, signal));
  } catch (error) {
    // The event was changed, deleted or replaced meanwhile, and that change is on its way. Anything else is retried.
    if (!(error instanceof CommandError && ["not-found", "conflict"].includes(error.code))) throw error;
  }
}

function nextStatus(event: ContractEvent, contract: ComputeContract | null): ContractEventStatus {
  const status = statusOf(event);
  const { record, submit } = status;
  const phase = contract?.status?.phase;
  if (phase === "Released" || phase === "Failed") return { ...status, phase: "Failed", message: `contract ${phase}` };
  if (record && !contract) return { ...status, phase: "Failed", message: "contract gone" };
  if (record) {
    const attempt = { attempts: (submit?.attempts ?? 0) + 1, lastAttemptAt: new Date().toISOString() };
    return { phase: "Published", record, submit: attempt };
  }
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

/** An attempt whose outcome is never recorded, as after a crash, is repeated. So the receiver should take each URI once. */
async function submit(name: string, attempt: ContractEventStatus, signal: AbortSignal): Promise<ContractEventStatus> {
  const answer = await fetch(submitUrl, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ name, record: attempt.record }),
    signal: AbortSignal.any([signal, AbortSignal.timeout(SUBMIT_TIMEOUT_MS)]),
  }).then(
    async (response) => (await response.body?.cancel()) ?? response.status,
    (error: Error) => error.message,
  );
  signal.throwIfAborted();
  const now = new Date().toISOString();
  const ended = { ...attempt.submit, lastAttemptAt: now };
  if (typeof answer === "number" && answer < 300) {
    return { ...attempt, phase: "Submitted", submit: { ...ended, submittedAt: now } };
  }
  const isRefused = typeof answer === "number" && answer < 500 && answer !== 429;
  return { ...attempt, phase: isRefused ? "Failed" : "Published", submit: { ...ended, lastError: String(answer) } };
}

/** Whether an attempt is recorded, and its outcome is not. */
function isSubmitting({ phase, submit }: ContractEventStatus = {}): boolean {
  return phase === "Published" && submit !== undefined && submit.lastError === undefined;
}

/** It follows from the status, so it holds across restarts and members. */
function nextStepAt(event: ContractEvent): number {
  const lastAttemptAt = Date.parse(event.status?.submit?.lastAttemptAt ?? "") || 0;
  // An attempt under way has the time to end and be recorded, even if the spec has been edited since.
  if (isSubmitting(event.status)) return lastAttemptAt + SUBMIT_TIMEOUT_MS + 2_000;
  // 2 s after the first failure, doubling to 60 s.
  const attempts = statusOf(event).submit?.attempts;
  return attempts ? lastAttemptAt + Math.min(60, 2 ** attempts) * 1000 : 0;
}

/** An edited spec starts again from nothing. */
function statusOf({ metadata, status }: ContractEvent): ContractEventStatus {
  return status && status.observedGeneration === metadata.generation ? status : {};
}

function isFinished(event: ContractEvent): boolean {
  return ["Submitted", "Failed"].includes(statusOf(event).phase ?? "");
}
