import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type * as Client from "../../../src/client/index.ts";
import type { Login } from "../broker.ts";

/** Connects with the client of the build under test, which is a probe's only argument. */
export async function connectLibrary(login: Login): Promise<Client.BusClient> {
  const entry = pathToFileURL(join(process.argv[2] ?? "", "dist/src/client/index.js"));
  const { connect }: typeof Client = await import(entry.href);
  return connect(login);
}
