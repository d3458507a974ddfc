import { join } from "node:path";
import { describe } from "vitest";
import { worksInAGroup } from "../protocol/member-behaviour.ts";
import { followsTheWatch } from "../protocol/watch-behaviour.ts";
import { ROOT, startProgram } from "../support/index.ts";
import { pythonWithClient } from "./toolchain.ts";

const cwd = join(ROOT, "examples/python");
const python = await pythonWithClient();

describe("the Python subscriber of the watch", () => {
  followsTheWatch((args, { env }) => startProgram(python, ["watch.py", ...args], { cwd, env }));
});

describe("the Python member of a group", () => {
  worksInAGroup((args, { env }) => startProgram(python, ["member.py", ...args], { cwd, env }));
});
