import { eventually } from "../support/eventually.ts";

/** Like `eventually`, at a pace that leaves the processor to the servers that it waits for. */
export function patiently<Result>(check: () => Result | Promise<Result>, timeoutMs = 120_000): Promise<Result> {
  return eventually(check, timeoutMs, 200);
}
