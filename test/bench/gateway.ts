import { LOOPBACK } from "../../internal/local-servers/ports.ts";
import { Child } from "./child.ts";
import { MEMORY_PROBE } from "./contenders.ts";
import type { Bench } from "./scenario.ts";

interface GatewayOptions {
  readonly natsUrl: string;
  readonly flags?: readonly string[];
  readonly hasMemoryProbe?: boolean;
}

/** Runs `work` on a new `contractbus gateway`, which holds no records and no reviews yet. */
export async function withGateway(
  { ours }: Bench,
  { natsUrl, flags = [], hasMemoryProbe = false }: GatewayOptions,
  work: (gateway: Child, url: string) => Promise<void>,
): Promise<void> {
  const program = hasMemoryProbe ? ours.program.toSpliced(1, 0, MEMORY_PROBE) : ours.program;
  const addresses = ["--listen", `${LOOPBACK}:0`, "--http", `${LOOPBACK}:0`, "--nats", natsUrl];
  const gateway = new Child("the gateway", [...program, "gateway", ...addresses, ...flags], { ipc: hasMemoryProbe });
  try {
    await work(gateway, (await gateway.logged<{ url: string }>("the gateway is listening")).url);
  } finally {
    await gateway.stop("SIGTERM");
  }
}

export function streamPathOf(workspace: string): string {
  return `/v1/workspaces/${encodeURIComponent(workspace)}/events?watch=true`;
}
