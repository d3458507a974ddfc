import { COMMAND_LIMITS, decodeCommand, encodeCommand } from "../../api/commands.ts";
import { CommandError } from "../../api/errors.ts";
import type { KubeSource } from "../../internal/kube/kube-source.ts";
import { writeEvent } from "../../internal/kube/writes.ts";
import { answerCommands } from "../../internal/nats/commands/service.ts";
import type { Backend } from "../client/workspaces.ts";
import type { LeaderContext } from "./leader-context.ts";

/** Embedded writes. They take the form that they would have on the wire, and so meet the same checks. */
export function localCommands(sources: readonly KubeSource[]): Backend["command"] {
  return async (workspace, command) => {
    const checked = decodeCommand(command.verb, encodeCommand(command), command.traceparent);
    const source = sources.find((candidate) => candidate.owns(workspace));
    if (!source)
      throw new CommandError("forbidden", `no source of this bus has workspace ${JSON.stringify(workspace)}`);
    return writeEvent(source, workspace, checked, AbortSignal.timeout(COMMAND_LIMITS.deadlineMs));
  };
}

/** Remote writes. With writes off the leader still answers, to say so. */
export async function serveCommands(context: LeaderContext): Promise<void> {
  const { source, options, nats, telemetry, signal } = context;
  if (!nats) return;
  const { lease } = nats.term;
  // A leader that steps down with its lease in hand has no successor yet, so nobody else was sent the writes that it holds.
  let hasSteppedDown = false;
  signal.addEventListener("abort", () => (hasSteppedDown = lease.isHeld()));
  await answerCommands(nats.link, {
    served: nats.term.served,
    allowWrites: options.allowWrites ?? false,
    write: (workspace, command, deadline) => writeEvent(source, workspace, command, deadline),
    lease,
    isLeading: () => (signal.aborted ? hasSteppedDown : lease.isHeld()),
    telemetry,
    signal,
  });
}
