import { type Explanation, explanationSchema } from "../../api/operations.ts";
import { askLeader } from "../../internal/nats/connection/ask-leader.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import type { NatsOptions } from "../../internal/nats/connection/options.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";

export type UnknownWorkspace = NonNullable<Explanation["unknownWorkspace"]>;

const CAUSES: Readonly<Record<UnknownWorkspace, string>> = {
  unbound: "does not exist, or does not bind the export",
  empty: "does not exist, or holds nothing that the bus serves",
};

export function unknownWorkspaceText(workspace: string, cause: UnknownWorkspace): string {
  return `no such workspace is known: ${JSON.stringify(workspace)} ${CAUSES[cause]}; check its name`;
}

/** Asks the leader why a workspace has no record. Returns undefined if it is known, or if no leader answers. */
export async function askIfUnknown(
  options: NatsOptions,
  workspace: string,
  topic: string,
): Promise<UnknownWorkspace | undefined> {
  const link = await openConnection(options, new Telemetry().log);
  try {
    // Every explanation says whether its workspace is known, so the object's name does not matter.
    const body = { name: "any" };
    return (await askLeader(link, link.subjects.explain(workspace, topic), explanationSchema, { body }))
      ?.unknownWorkspace;
  } finally {
    await link.close();
  }
}
