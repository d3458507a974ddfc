import { expect, it } from "vitest";
import { readSettings } from "../../src/settings/read.ts";
import { SETTINGS } from "../../src/settings/schema.ts";
import { tempFile } from "../support/index.ts";

const times = (count: number, text: (index: number) => string) =>
  Array.from({ length: count }, (_, n) => text(n)).join("");
const read = async (content: string) => readSettings(SETTINGS, { config: await tempFile("bus.yaml", content) }, {});

it.each([
  ["more than 20000 lines", times(60_000, (n) => `k${n}: v\n`)],
  ["more than 20000 lines", "\r".repeat(1_000_000)],
  ["more than 20000 keys, values and marks", `{${times(60_000, (n) => `"k${n}":1,`)}}`],
  ["more than 20000 keys, values and marks", `bus: "${"\\q".repeat(500_000)}"`],
  ["line 203: the file has more than 200 aliases", `bus: &a b\nworkspaces:\n${"- *a\n".repeat(10_000)}`],
  ["line 2: an alias stands within an anchored value", "a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]"],
  ["line 1: a comment is not closed", `{${"/* ".repeat(300_000)}`],
  ["more than 10 levels of nesting", "[".repeat(500_000)],
  ["more than 10 levels of nesting", "? ".repeat(500)],
  ["more than 100 syntax errors", "]".repeat(500_000)],
  ["a value has more than 65536 characters", `topics: ${"w,".repeat(500_000)}`],
  [
    "more than 10000 values",
    `sources: [{ namespaces: &a "${"W,".repeat(5_000)}" }${", { namespaces: *a }".repeat(90)}]`,
  ],
  ["is not a contract field", `contractFields: spec${".a".repeat(30_000)}`],
])("a settings file is refused with: %s", async (message, content) => {
  await expect(read(content)).rejects.toMatchObject({ name: "UsageError", message: expect.stringContaining(message) });
});

it("a settings file that has no end is refused", () => {
  expect(() => readSettings(SETTINGS, { config: "/dev/zero" }, {})).toThrow("it is larger than 1 MiB");
});

it("a large settings file with comments and aliases is within the limits", async () => {
  const source = (n: number) => `  - context: c${n}\n    namespaces: ${n === 0 ? "&teams [a, b]" : "*teams"}\n`;
  const { workspaces, sources } = await read(
    `workspaces:\n${times(9_000, (n) => `  - eu-1/team-${n} # why\n`)}sources:\n${times(90, source)}`,
  );
  expect([workspaces.length, sources.at(-1)]).toEqual([9_000, { context: "c89", namespaces: ["a", "b"] }]);
});

it("comments are told from YAML's text in a file in braces", async () => {
  const content = "{ // it's ours\n token: 'a //b /*c', workspaces: [eu-1/*, /* old */ '*/x'], nats: nats://a:1 }";
  expect(await read(content)).toEqual({ token: "a //b /*c", workspaces: ["eu-1/*", "*/x"], nats: ["nats://a:1"] });
});
