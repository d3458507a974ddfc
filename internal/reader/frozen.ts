/** Freezes parsed JSON throughout, so that it can be handed out again and again without a copy. */
export function frozen<Value>(value: Value): Value {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}
