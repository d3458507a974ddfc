import { messageOf } from "../../api/errors.ts";
import type { PageHead } from "../../api/watch.ts";
import { aborted } from "../../internal/async/index.ts";
import { subjects } from "./broker.ts";
import type { QuietCalls } from "./probes/quiet.ts";
import { CHANGE_EVERY_MS, keepChanging, QUIET, type QuietReport } from "./quiet-tenant.ts";
import { type Programs, Rig } from "./rig.ts";
import { bytesPerSecond, type Check, check, count, type Scenario } from "./scenario.ts";

const SLOWEST_CHANGE_MS = 1_000;
const PEAK_MEBIBYTES = 500;
/** How long a leader may take to answer again once the load has ended. */
const RECOVERY_SECONDS = 15;

const TERMS = "contractbus_terms_total";
const UNMEASURED = check(false, "not measured");

export interface Result {
  lease: Check;
  stale: Check;
  slowest: Check;
  memory: Check;
  readonly outcome: Check[];
  seconds: number;
}

interface Leadership {
  /** What the watch calls the leader. It changes with each lease, but not with a repair. */
  readonly id: string | undefined;
  readonly terms: number;
  readonly takeovers: number;
}

/** Runs one scenario beside the quiet tenant. Whatever goes wrong is a failed check of the result. */
export async function runTrial(scenario: Scenario, programs: Programs): Promise<Result> {
  const start = performance.now();
  const rig = new Rig(programs);
  const result: Result = {
    lease: UNMEASURED,
    stale: UNMEASURED,
    slowest: UNMEASURED,
    memory: UNMEASURED,
    outcome: [],
    seconds: 0,
  };
  const noteFailure = (error: unknown): void => void result.outcome.push(check(false, messageOf(error)));
  const unlessStopped = async (work: Promise<unknown> | undefined): Promise<void> => {
    await Promise.race([work, aborted(rig.signal)]);
    rig.signal.throwIfAborted();
  };
  const load = async (): Promise<void> => {
    if (scenario.uplinkMegabits) rig.uplink?.throttle(bytesPerSecond(scenario.uplinkMegabits), "server");
    for await (const finding of scenario.load(rig)) if (!rig.signal.aborted) result.outcome.push(finding);
  };

  let peakBefore: number | undefined;
  try {
    const subscriber = rig.probe<QuietCalls>("quiet");
    await rig.start(scenario);
    await unlessStopped(scenario.prepare?.(rig));
    await unlessStopped(subscriber.call("follow", rig.broker.login("quiet"), QUIET));
    const before = await leadership(rig);
    peakBefore = rig.peakMebibytes;
    const loadStart = performance.now();
    const stopChanging = keepChanging(rig.cluster, subscriber, rig.signal);
    await unlessStopped(load()).catch(noteFailure);
    const loadMs = performance.now() - loadStart;
    Object.assign(result, quietChecks(await stopChanging(), loadMs));
    if (!rig.signal.aborted) result.lease = leaseCheck(before, await leadership(rig), scenario.mayRepair);
  } catch (error) {
    noteFailure(error);
  } finally {
    await rig.close();
  }
  if (rig.peakMebibytes > 0) result.memory = memoryCheck(rig.peakMebibytes, peakBefore);
  result.seconds = (performance.now() - start) / 1_000;
  return result;
}

/** Undefined if no leader answers. */
async function leadership(rig: Rig): Promise<Leadership | undefined> {
  let found: Leadership | undefined;
  await rig.within(RECOVERY_SECONDS, async () => {
    const reply = await rig.broker.connection.request(subjects.watch(QUIET, "events"), "", { timeout: 2_000 });
    const [terms, takeovers] = [await rig.leader.metric(TERMS), await rig.standby.metric(TERMS)];
    found = { id: reply.json<PageHead>().leader, terms, takeovers };
    return found.id !== undefined;
  });
  return found;
}

function leaseCheck(before: Leadership | undefined, after: Leadership | undefined, mayRepair = false): Check {
  if (!before?.id || !after?.id) return check(false, "no leader");
  const terms = after.terms - before.terms;
  if (after.takeovers > 0) return check(false, "taken over");
  if (after.id !== before.id) return check(false, "lost");
  return terms === 0 ? check(true, "kept") : check(mayRepair, `kept, terms +${terms}`);
}

function memoryCheck(peak: number, beforeLoad: number | undefined): Check {
  const rise = beforeLoad === undefined ? "" : ` (+${count(peak - beforeLoad)})`;
  return check(peak < PEAK_MEBIBYTES, `${count(peak)} MiB${rise}`);
}

function quietChecks(report: QuietReport, loadMs: number): Pick<Result, "stale" | "slowest"> {
  const { changes, lost, slowestMs, staleReasons } = report;
  // With fewer changes, a stall could fall between two of them.
  const wasSampled = changes > loadMs / CHANGE_EVERY_MS / 2;
  const slowest = `${lost > 0 ? "over " : ""}${count(slowestMs)} ms of ${count(changes)}`;
  return {
    stale: check(staleReasons.length === 0, [...new Set(staleReasons)].join(", ") || "never"),
    slowest: check(wasSampled && lost === 0 && slowestMs <= SLOWEST_CHANGE_MS, slowest),
  };
}
