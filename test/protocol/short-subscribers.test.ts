import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { blocksIn } from "../docs/pages.ts";
import { ROOT, startProgram } from "../support/index.ts";
import { worksInAGroup } from "./member-behaviour.ts";
import { followsTheWatch } from "./watch-behaviour.ts";

const read = (path: string) => readFileSync(join(ROOT, "examples", path), "utf8");
const subscribers = {
  "the Python file": read("python/watch.py"),
  "the JavaScript file": read("plain-nats/watch.js"),
  "the Go function": read("go/watch/main.go").match(/^func watch\(.*?^\}\n/ms)[0],
  "the Python member's function": read("python/member.py").match(/^async def work\(.*?\n\n\n/ms)[0],
  "the JavaScript member's function": read("plain-nats/member.js").match(/^async function work\(.*?^\}\n/ms)[0],
};

it.each(Object.entries(subscribers))("%s has at most 30 lines of 120 characters, blank ones included", (_, code) => {
  const lines = code.trimEnd().split("\n");
  expect(lines.length).toBeLessThanOrEqual(30);
  expect(lines.filter((line) => line.length > 120)).toEqual([]);
});

it("docs/protocol.md shows the Python file", () => {
  const shown = blocksIn("python").filter(({ place }) => place.startsWith("docs/protocol.md"));
  expect(shown.map(({ code }) => code)).toEqual([subscribers["the Python file"]]);
});

describe("the subscriber of the watch on the plain nats package", () => {
  const file = join(ROOT, "examples/plain-nats/watch.js");
  followsTheWatch((args, options) => startProgram(process.execPath, [file, ...args], options));
});

it("docs/work.md shows the Python member's function", () => {
  const shown = blocksIn("python").filter(({ place }) => place.startsWith("docs/work.md"));
  expect(shown.map(({ code }) => code.trimEnd())).toEqual([subscribers["the Python member's function"].trimEnd()]);
});

describe("the member of a group on the plain nats package", () => {
  const file = join(ROOT, "examples/plain-nats/member.js");
  worksInAGroup((args, options) => startProgram(process.execPath, [file, ...args], options));
});
