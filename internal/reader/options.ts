// The options that each reading call takes. A call refuses any other option, even if a similar call takes it.
import * as z from "zod";
import { MEMBER_TIMEOUT, NAME, NAME_RULE } from "../../api/work.ts";
import { abortSignal, argumentCheck, callback } from "../input/arguments.ts";

/** Unlike `z.number()`, this admits Infinity. */
function number(isRight: (value: number) => boolean, message: string): z.ZodType<number> {
  return z.custom<number>((value) => typeof value === "number" && isRight(value), message);
}

function nameOf(what: string): z.ZodString {
  const rule = `must be a ${what}'s name: ${NAME_RULE}`;
  return z.string(rule).regex(NAME, rule);
}

const { leastMs, mostMs } = MEMBER_TIMEOUT;

const signal = abortSignal;
/** `topicReader` checks this option, since its valid values depend on the topic. */
const contract = z.unknown();
const timeoutMs = number((ms) => ms > 0, "must be more than 0, as a number of milliseconds");
/** `Filter` checks what the texts say. */
const filters = {
  labels: z.string('must be a label selector, as text such as "tier=gold"'),
  fields: z.string('must be a field selector, as text such as "name=ssh-key"'),
  shard: z.string('must be text such as "2/5"'),
};

export const checkWatchOptions = argumentCheck("options", { contract, signal, ...filters });
export const checkListOptions = argumentCheck("options", { contract, timeoutMs, signal, ...filters });
export const checkNamesOptions = argumentCheck("options", { timeoutMs, signal, ...filters });
export const checkRegistryOptions = argumentCheck("options", { timeoutMs, onStatus: callback, signal, ...filters });

export const checkObserveOptions = argumentCheck("options", {
  contract,
  group: nameOf("group"),
  member: nameOf("member"),
  memberTimeoutMs: number(
    (ms) => Number.isInteger(ms) && ms >= leastMs && ms <= mostMs,
    `must be a whole number of milliseconds, from ${leastMs} to ${mostMs}`,
  ),
  concurrency: number((count) => Number.isInteger(count) && count >= 1, "must be a whole number, 1 or more"),
  onStatus: callback,
  onError: callback,
  signal,
  ...filters,
});

export const checkSnapshotOptions = argumentCheck("options", {
  debounceMs: number((ms) => ms >= 0, "must be 0 or more, as a number of milliseconds"),
  onStatus: callback,
  signal,
  ...filters,
});

export const checkEngineCallbacks = argumentCheck("callbacks", {
  onAdded: callback,
  onRemoved: callback,
  onResolutionChanged: callback,
  onMasterChanged: callback,
  onError: callback,
});

const part = z.string("must be text, or null").nullable();
const scope = { namespace: part, component: part, endpoint: part };

export const checkEndpointQuery = argumentCheck("query", scope);
export const checkEventQuery = argumentCheck("query", { ...scope, topic: part });
