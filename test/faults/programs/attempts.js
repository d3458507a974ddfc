// A group member's side of the history: when each attempt ends, and when the process has caught up after a freeze.
import { setMaxListeners } from "node:events";
import { setTimeout as delay, setImmediate as nextTurn } from "node:timers/promises";

/** Most attempts outlast a delivery to another member, and some outlast a takeover or a freeze. */
const SHORT_MS = [0, 300];
const LONG_MS = [2_000, 7_000];
/** The writers keep changing the events e0, e1 and so on, so a long attempt at one is likely to meet a newer state. */
const longShareOf = (name) => (/^e\d$/.test(name) ? 0.4 : 0.1);

let attempts = 0;

export function now() {
  return Number(process.hrtime.bigint() / 1_000n) / 1_000;
}

/** Resolves once every timer that is due now has run, however busy the machine is. */
async function dueTimers() {
  await delay(1);
  await nextTurn();
}

/** It reports once at the start too, since a freeze may have ended before there was a listener. */
export function reportWakings(report) {
  const wake = async () => {
    const wokeAt = now();
    await dueTimers();
    await report({ wokeAt });
  };
  process.on("SIGCONT", wake);
  void wake();
}

export function workSlowly({ name }, signal) {
  const [least, most] = Math.random() < longShareOf(name) ? LONG_MS : SHORT_MS;
  return delay(least + Math.random() * (most - least), undefined, { signal }).catch(() => {});
}

/** Reports a change, does the work, and reports the return or the abort, whichever is first. */
export async function attempt(report, change, signal, work) {
  // A member that is given a signal which has already aborted never holds the record.
  if (signal.aborted) return report({ change });
  const number = ++attempts;
  const aborted = () => report({ attempt: number, endedBy: "abort" });
  setMaxListeners(0, signal);
  signal.addEventListener("abort", aborted);
  await report({ attempt: number, change });
  await work();
  // After a freeze, the work's timer and the abort's are both due. The abort must get its turn, or it would look missed.
  const at = now();
  await dueTimers();
  signal.removeEventListener("abort", aborted);
  if (!signal.aborted) await report({ at, attempt: number, endedBy: "return" });
}
