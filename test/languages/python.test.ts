import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { worksInAGroup } from "../protocol/member-behaviour.ts";
import { behavesAsASubscriber } from "../protocol/subscriber-behaviour.ts";
import { followsTheWatch } from "../protocol/watch-behaviour.ts";
import { ROOT, startProgram, tempDirectory } from "../support/index.ts";
import { mustRun } from "./toolchain.ts";

const cwd = join(ROOT, "examples/python");
const environment = await tempDirectory();
const python = join(environment, "bin/python");
await mustRun("python3", ["-m", "venv", environment]);
await mustRun(python, ["-m", "pip", "install", "-r", "requirements.txt"], { cwd });

describe("the Python subscriber of the watch", () => {
  followsTheWatch((args, { env }) => startProgram(python, ["watch.py", ...args], { cwd, env }));
});

describe("the Python member of a group", () => {
  worksInAGroup((args, { env }) => startProgram(python, ["member.py", ...args], { cwd, env }));
});

describe("the Python subscriber of the stream", () => {
  it("encodes the shared token vectors", async () => {
    expect(await mustRun(python, ["-m", "unittest"], { cwd })).toContain("Ran 1 test");
  });

  behavesAsASubscriber((args, { env }) => startProgram(python, ["main.py", ...args], { cwd, env }));
});
