// Sums up an object of any kind in a few words, by the conventions that most kinds follow. No I/O.

import { orUndefined } from "../../api/errors.ts";
import type { AnyObject } from "../../api/kubernetes.ts";
import { parsePath, valuesAt } from "../../internal/topics/declared/paths.ts";

/** The paths of a count that is reached, and of the count that is wanted. */
const PROGRESS = [
  ["status.numberReady", "status.desiredNumberScheduled"],
  ["status.readyReplicas", "spec.replicas"],
  ["status.succeeded", "spec.completions"],
] as const;
const READY_CONDITIONS = ["Ready", "Available", "Established", "Complete"];
/** Conditions that are bad news when they are true. */
const FAULT = /Pressure$|Unavailable$|Fail|Degraded|Stalled|Error/;

/** What people look for first, where an object has it. */
const NOTABLE = Object.entries({
  node: "spec.nodeName",
  schedule: "spec.schedule",
  image: "spec.containers[].image spec.template.spec.containers[].image",
  type: "spec.type type",
  ip: "spec.clusterIP",
  port: "spec.ports[].port",
  host: "spec.rules[].host",
  size: "status.capacity.storage spec.capacity.storage",
  version: "status.nodeInfo.kubeletVersion",
  role: "roleRef.name",
  message: "message",
});
/** These may be long or secret, so only their keys are shown. */
const CONTENTS = ["data", "binaryData"];
const SHOWN_ELSEWHERE = ["apiVersion", "kind", "metadata", "phase", ...CONTENTS];
const MAX_DETAILS = 8;
const MAX_DEPTH = 3;

export function readiness(object: AnyObject): string | undefined {
  const containers = at(object, "status.containerStatuses[].ready");
  if (containers.length > 0) return `${containers.filter(Boolean).length}/${containers.length}`;
  const condition = conditionsOf(object).find(({ type }) => type === "Ready");
  for (const [reached, wanted] of PROGRESS) {
    const [[done], [all]] = [at(object, reached), at(object, wanted)];
    // A count of 0 is left out of a status. But `fields` may have left it out too, and then nothing is known.
    const isKnown = done !== undefined || (!condition && at(object, "metadata.resourceVersion").length > 0);
    if (typeof all === "number" && isKnown) return `${typeof done === "number" ? done : 0}/${all}`;
  }
  return (condition ?? conditionsOf(object).find(({ type }) => READY_CONDITIONS.includes(type)))?.status;
}

export function standing(object: AnyObject): string | undefined {
  if (object.metadata.deletionTimestamp) return "Terminating";
  const [phase] = texts(object, "status.containerStatuses[].state.waiting.reason status.phase status.state");
  if (phase !== undefined) return phase;
  const conditions = conditionsOf(object);
  const fault = conditions.find(({ type, status }) => FAULT.test(type) && status === "True");
  const main = conditions.find(({ type }) => READY_CONDITIONS.includes(type)) ?? conditions.at(-1);
  if (fault || !main) return fault?.type;
  return main.status === "True" ? main.type : main.reason || `Not${main.type}`;
}

export function age({ metadata: { creationTimestamp } }: AnyObject, now = Date.now()): string | undefined {
  const seconds = Math.max(0, now - Date.parse(creationTimestamp ?? "")) / 1_000;
  if (Number.isNaN(seconds)) return undefined;
  const [unit, length] = Object.entries({ d: 86_400, h: 3_600, m: 60 }).find(([, each]) => seconds >= 2 * each) ?? [
    "s",
    1,
  ];
  return `${Math.floor(seconds / length)}${unit}`;
}

export function details(object: AnyObject): string {
  const notable = NOTABLE.map(([label, paths]) => [label, texts(object, paths)] as const);
  const keys = CONTENTS.flatMap((field) => at(object, field)).flatMap((contents) => Object.keys(Object(contents)));
  const found = [...notable, ["keys", keys] as const].filter(([, values]) => values.length > 0);
  if (found.length > 0)
    return found.map(([label, values]) => `${label}=${values.slice(0, MAX_DETAILS).join(",")}`).join(" ");
  return scalarsOf(object).slice(0, MAX_DETAILS).join(" ");
}

/** The shallowest come first. */
function scalarsOf(object: AnyObject): string[] {
  const scalars: string[] = [];
  let level: object[] = [object];
  for (let depth = 0; depth < MAX_DEPTH && scalars.length < MAX_DETAILS; depth++) {
    const entries = level.flatMap((each) => Object.entries(each)).filter(([key]) => !SHOWN_ELSEWHERE.includes(key));
    for (const [key, value] of entries) if (typeof value !== "object") scalars.push(`${key}=${value}`);
    level = entries.map(([, value]) => value).filter((value) => value instanceof Object && !Array.isArray(value));
  }
  return scalars;
}

function conditionsOf(object: AnyObject): Record<"type" | "status" | "reason", string>[] {
  return at(object, "status.conditions[]").map((condition) => {
    const [type = "", status = "", reason = ""] = ["type", "status", "reason"].map(
      (key) => texts(Object(condition), key)[0],
    );
    return { type, status, reason };
  });
}

function texts(object: object, paths: string): string[] {
  const values = paths.split(" ").flatMap((path) => at(object, path));
  return values.filter((value) => typeof value !== "object" && value !== "").map(String);
}

/** Nothing where the object has another shape. */
function at(object: object, path: string): unknown[] {
  return orUndefined(() => valuesAt(object, parsePath(path))) ?? [];
}
