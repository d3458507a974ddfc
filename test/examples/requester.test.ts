import { it } from "vitest";
import { freshWorkspace } from "../support/index.ts";
import { startExample } from "./harness.ts";
import { overNats, submitsEachEventOnce, takesEventsToSubmitted } from "./requester-behaviour.ts";

const ONE_LINE = "const bus = await open.remote();";

const requester = (args: string[], options: object) => startExample("requester", args, options);

const WAYS = {
  async embedded() {
    const place = await freshWorkspace();
    const embed = (source: string) => source.replace(ONE_LINE, "const bus = await open.embedded();");
    const env = { KUBECONFIG: place.kubeconfig };
    return { place, start: async (url) => [await startExample("requester", [place.workspace, url], { env }, embed)] };
  },
  remote: () => overNats([[]], requester),
  "as a group of two, of which one is killed midway": () => overNats([["billing"], ["billing"]], requester),
};

it.concurrent.each(Object.keys(WAYS))("the requester takes events to Submitted %s", async (way) =>
  takesEventsToSubmitted(await WAYS[way]()),
);

it.concurrent("three members submit each event once, while a submit is slow and the contract keeps changing", async () =>
  submitsEachEventOnce(await overNats([["billing"], ["billing"], ["billing"]], requester)));
