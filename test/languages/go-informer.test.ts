import { describe, expect, it } from "vitest";
import { followsRecords } from "../gateway/informers-behaviour.ts";
import { served } from "../gateway/informers-rig.ts";
import { startProgram } from "../support/index.ts";
import { builtWithGo } from "./toolchain.ts";

const [bus, program] = await Promise.all([served(), builtWithGo("test/languages/go-informer")]);

/** Gives the requests that the gateway accepted. */
async function follow(env: Record<string, string | undefined>): Promise<string[]> {
  let reports: () => { type: string; object }[];
  await followsRecords(bus, (task) => (reports = startProgram(program, task, { env }).jsonLines));
  const accepted = reports().filter(({ type, object }) => type === "REQUEST" && object.status === 200);
  return accepted.map(({ object }) => {
    const query = new URLSearchParams(object.query);
    return query.get("sendInitialEvents") === "true" ? "initial events" : query.has("watch") ? "watch" : "list";
  });
}

describe.concurrent("client-go's informer sees joins, its selector, and what changed while the gateway was down", () => {
  it("with sendInitialEvents, which is its default, and never falls back to a list", async () => {
    const requests = await follow({ KUBE_FEATURE_WatchListClient: undefined });
    expect(requests[0]).toBe("initial events");
    expect(requests).not.toContain("list");
  });

  it("with a list and a watch", async () => {
    const requests = await follow({ KUBE_FEATURE_WatchListClient: "false" });
    expect(requests.slice(0, 2)).toEqual(["list", "watch"]);
    expect(requests).not.toContain("initial events");
  });
});
