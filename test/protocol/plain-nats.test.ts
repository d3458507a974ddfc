import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { ROOT, startProgram } from "../support/index.ts";
import { behavesAsASubscriber } from "./subscriber-behaviour.ts";

const FILE = join(ROOT, "examples/plain-nats/subscriber.ts");

describe("the subscriber of the stream on the plain nats package", () => {
  it("imports nothing else", async () => {
    const imported = [...(await readFile(FILE, "utf8")).matchAll(/from "(.+)";/g)].map(([, name]) => name);
    expect(imported.filter((name) => !name.startsWith("node:"))).toEqual(["nats"]);
  });

  behavesAsASubscriber((args, { env }) =>
    startProgram(process.execPath, ["--import", "tsx", FILE, ...args], { cwd: ROOT, env }),
  );
});
