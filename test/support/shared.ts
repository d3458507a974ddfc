import { once } from "node:events";
import { get } from "node:http";
import { json } from "node:stream/consumers";
import { inject } from "vitest";

/** Asks global-setup.ts for something that is made once for the whole run. */
export async function shared<Value>(name: "Namespaced" | "Cluster" | "dist" | "cli" | "console"): Promise<Value> {
  const [response] = await once(
    get({ socketPath: inject("sharedSocket"), path: `/${name}`, agent: false }),
    "response",
  );
  const { value, failure } = (await json(response)) as { value: Value; failure?: string };
  if (failure) throw new Error(failure);
  return value;
}
