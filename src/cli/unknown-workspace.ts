import { explanationSchema } from "../../api/operations.ts";
import { ask } from "../../internal/remote/questions.ts";
import type { Transport } from "../../internal/remote/transport.ts";
import type { UnknownWorkspace } from "../tables/explanation.ts";

/** Asks the leader why a workspace has no record. Returns undefined if it is known, or if no leader answers. */
export async function askIfUnknown(
  transport: Transport,
  workspace: string,
  topic: string,
): Promise<UnknownWorkspace | undefined> {
  // Every explanation says whether its workspace is known, so the object's name does not matter.
  const explanation = await ask(transport, { to: "explain", workspace, topic }, explanationSchema, { name: "any" });
  return explanation?.unknownWorkspace;
}
