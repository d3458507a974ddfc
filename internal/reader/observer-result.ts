// Checks what an observer returns. An arrow function such as `(change) => map.set(…)` returns a value by accident.

import { UsageError } from "../../api/errors.ts";
import type { TopicName, TopicType } from "../../api/topics.ts";
import { unknownKey } from "../../api/unknown-keys.ts";
import { isObject, isPlain } from "../input/arguments.ts";
import type { Outcome } from "../runtime/reconcile-queue.ts";
import type { Observer } from "../runtime/subscription.ts";

/** A result that requests nothing. It excludes `requeueAfterMs`, so that a value that is not a number does not compile. */
type Incidental =
  | string
  | number
  | boolean
  | bigint
  | symbol
  | null
  | (object & { readonly requeueAfterMs?: undefined; readonly then?: undefined });

/** An observer that may return any value. Only `requeueAfterMs` has a meaning. */
export type AnyObserver<Topic extends TopicType = TopicName> = (
  ...call: Parameters<Observer<Topic>>
) => Outcome | Incidental | PromiseLike<Outcome | Incidental>;

const MEANT_AS_REQUEUE = /^requeue|AfterMs$/i;

/** A misspelt or ill-typed request to run again fails the attempt, so the mistake is reported and the record is retried. */
export function strictObserver(observer: AnyObserver): Observer {
  if (typeof observer !== "function") throw new UsageError("an observer must be a function");
  return async (change, context) => outcomeOf(await observer(change, context));
}

function outcomeOf(result: unknown): Outcome {
  if (!isObject(result)) return undefined;
  if ("requeueAfterMs" in result) {
    const requeueAfterMs = result.requeueAfterMs ?? 0;
    if (typeof requeueAfterMs === "number") return { requeueAfterMs };
    throw new UsageError("the observer's requeueAfterMs must be a number of milliseconds");
  }
  const [key = "", ...others] = isPlain(result) ? Object.keys(result) : [];
  if (others.length > 0 || !MEANT_AS_REQUEUE.test(key) || !Reflect.get(result, key)) return undefined;
  throw new UsageError(`the observer's result has the ${unknownKey(key, ["requeueAfterMs"])}`);
}
