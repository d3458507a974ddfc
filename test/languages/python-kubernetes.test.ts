import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { followsRecords } from "../gateway/informers-behaviour.ts";
import { served } from "../gateway/informers-rig.ts";
import { ROOT, startProgram, tempDirectory } from "../support/index.ts";
import { pythonWithClient } from "./toolchain.ts";

const cwd = join(ROOT, "test/languages/python-kubernetes");
const [bus, temporary, python] = await Promise.all([served(), tempDirectory(), pythonWithClient()]);

describe.concurrent("Python's Kubernetes client sees joins, its selector, and what changed while the gateway was down", () => {
  it.each([
    ["the custom objects API", "custom"],
    ["the dynamic client", "dynamic"],
  ])("with %s", async (_, way) => {
    let reports: () => { type: string }[];
    // The dynamic client keeps what it has discovered in the temporary directory.
    const options = { cwd, env: { TMPDIR: temporary } };
    await followsRecords(
      bus,
      (task) => (reports = startProgram(python, ["follow.py", way, ...task], options).jsonLines),
    );
    // So it listed again only after the outage, and all else came by its watch.
    expect(reports().filter(({ type }) => type === "SYNCED")).toHaveLength(2);
  });
});
