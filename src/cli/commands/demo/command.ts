import type { Command } from "commander";
import { findProgram } from "../../../../internal/local-servers/programs.ts";
import { styled } from "../../../tables/spans.ts";
import { note, print } from "../../output/terminal.ts";
import { interruption } from "../../signals.ts";
import { printInvitation } from "./invitation.ts";
import { Narrator } from "./narrator.ts";
import { playSequel } from "./sequel.ts";
import { openStage } from "./stage.ts";
import { tellStory } from "./story.ts";

export function define(command: Command): void {
  command
    .option("--once", "end after the story, in place of running until Ctrl-C")
    .action((flags: { once?: boolean }) => demo(flags.once === true));
}

async function demo(endsAfterStory: boolean): Promise<void> {
  const onProgress = (step: string): void => note(styled("dim", step));
  for (const name of ["etcd", "kube-apiserver", "nats-server"] as const) await findProgram(name, { onProgress });
  const kubectl = endsAfterStory ? undefined : await findProgram("kubectl", { onProgress });

  const signal = interruption();
  const stage = await openStage(onProgress);
  try {
    await tellStory(stage, new Narrator(signal));
    if (kubectl === undefined) return;
    await printInvitation(stage, kubectl, await stage.startGateway());
    await playSequel(stage, signal);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    print();
    await stage.close();
    onProgress("Stopped the servers, and removed their data");
  }
}
