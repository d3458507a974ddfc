import { writeFile } from "node:fs/promises";
import { devNull } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import { styled } from "../../../tables/spans.ts";
import { print } from "../../output/terminal.ts";
import { contractEvent } from "./objects.ts";
import { BUSY_NAMESPACES } from "./sequel-script.ts";
import { CLUSTER_NAME, type Stage, workspaceOf } from "./stage.ts";
import { HOME } from "./story.ts";

/** Prints commands to paste. No command needs a variable to be set first, so none can reach the user's own cluster. */
export async function printInvitation(stage: Stage, kubectlPath: string, gatewayUrl: string): Promise<void> {
  const contractbus = await writeLauncher(stage.directory);
  const eventFile = join(stage.directory, "event.yaml");
  await writeFile(eventFile, stringify(contractEvent("my-event", "offer", HOME.contract)));
  const kubectl = [kubectlPath, "--kubeconfig", stage.cluster.kubeconfig, "-n", HOME.namespace];
  const nats = ["--nats", stage.natsUrl];
  const events = `${gatewayUrl}/v1/workspaces/${encodeURIComponent(workspaceOf(HOME.namespace))}/events`;
  const releasing = JSON.stringify({ status: { phase: "Releasing" } });
  const suggestions: Record<string, string[]> = {
    "In a second terminal, follow a workspace:": [contractbus, "watch", workspaceOf(HOME.namespace), ...nats],
    "In a third, apply an event:": [...kubectl, "apply", "-f", eventFile],
    "Change its contract, and the event comes again:": [
      ...kubectl,
      ...["patch", "computecontract", HOME.contract, "--subresource=status", "--type=merge", "-p", releasing],
    ],
    "Read every workspace's events, whole:": [contractbus, "get", workspaceOf("*"), "--json", ...nats],
    "Follow the workspace through the gateway, with no NATS client:": ["curl", "-N", `${events}?watch=true`],
    "The gateway is a Kubernetes API too:": [
      ...[kubectlPath, "--kubeconfig", devNull, "--server", `${gatewayUrl}/clusters/${CLUSTER_NAME}`],
      ...["-n", HOME.namespace, "get", "events.contractbus"],
    ],
  };

  print();
  print(styled("bold", "Your turn"));
  for (const [purpose, words] of Object.entries(suggestions)) {
    print("   ", purpose);
    print("     ", styled("cyan", shellLine(words)));
  }
  print();
  print(styled("bold", "The console is at "), styled("cyan", `${gatewayUrl}/`));
  print(`Contracts come and go there, in ${Object.values(BUSY_NAMESPACES).map(workspaceOf).join(" and ")}.`);
  print("The dashboard goes on printing the others here. Ctrl-C stops everything.");
}

/** In a clone, or under npx, `contractbus` is not on the PATH of another terminal. */
async function writeLauncher(directory: string): Promise<string> {
  const path = join(directory, "contractbus");
  const main = fileURLToPath(new URL("../../main.js", import.meta.url));
  await writeFile(path, `#!/bin/sh\nexec ${shellLine([process.execPath, main])} "$@"\n`, { mode: 0o755 });
  return path;
}

function shellLine(words: readonly string[]): string {
  return words.map((word) => (/^[\w./:=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}
