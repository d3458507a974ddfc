import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { ContractBusError, codeOf, messageOf, UsageError } from "../../api/errors.ts";
import { addressText, type HttpAddress } from "../settings/addresses.ts";

const LISTEN_PROBLEMS: Readonly<Record<string, string>> = {
  EADDRINUSE: "the port is in use",
  EACCES: "this user may not use that port",
  EADDRNOTAVAIL: "this machine has no such address",
  ENOTFOUND: "this machine has no such address",
};

/** Room for a crowd that connects at once, as after a restart. The system may allow less. */
const BACKLOG = 4_096;

/** Resolves with the address that the server was given. A failure names `flag`, with which the user can choose another. */
export async function listen(server: Server, address: HttpAddress, flag: string): Promise<HttpAddress> {
  try {
    await once(server.listen({ ...address, backlog: BACKLOG }), "listening");
  } catch (cause) {
    const code = codeOf(cause);
    const problem = LISTEN_PROBLEMS[code] ?? messageOf(cause);
    const Failure = code === "EADDRINUSE" ? ContractBusError : UsageError;
    throw new Failure(`cannot listen on ${addressText(address)}: ${problem}; choose another with ${flag}`, { cause });
  }
  const { address: host, port } = server.address() as AddressInfo;
  return { host, port };
}
