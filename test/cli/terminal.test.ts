import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { formatOf } from "../../api/topics.ts";
import { Columns } from "../../src/cli/output/table.ts";
import { printable, render, usesColour } from "../../src/cli/output/terminal.ts";
import { headingsOf, rowOf } from "../../src/tables/rows.ts";
import { styled } from "../../src/tables/spans.ts";

describe("text for a terminal", () => {
  it("has no control, bidi or hidden character left", () => {
    expect(printable("a\x1b[2J\u009b\u202e\u2066\u2028\r\n\u{e0041}é日")).toBe(
      "a\\u001b[2J\\u009b\\u202e\\u2066\\u2028\\u000d\\u000a\\udb40\\udc41é日",
    );
  });

  it("keeps the meaning of any JSON", () => {
    const text = fc.string({
      unit: fc.oneof(
        fc.constantFrom("\\", '"', "\u202e", "\u0085", "\u{e0041}"),
        fc.string({ unit: "binary", maxLength: 1 }),
      ),
    });
    fc.assert(
      fc.property(text, (value) => JSON.parse(printable(JSON.stringify(value))) === value),
      { seed: 1 },
    );
  });

  it("is coloured only on a terminal, and never with NO_COLOR", () => {
    expect(usesColour({ isTTY: true }, {})).toBe(true);
    expect(usesColour({}, {})).toBe(false);
    expect(usesColour({ isTTY: true }, { NO_COLOR: "1" })).toBe(false);
    expect(usesColour({ isTTY: true }, { TERM: "dumb" })).toBe(false);
    expect(render([styled("red", "a\x1b")], true)).toBe("\x1b[31ma\\u001b\x1b[39m");
  });

  it("counts a flag, a halfwidth kana and an emoji with a skin tone as a terminal shows them", () => {
    const columns = new Columns();
    columns.fit(["abcd"]);
    const padding = (text: string) => columns.align([text])[1];
    expect(["🇨🇭", "ｱ", "👍🏽"].map(padding)).toEqual(["    ", "     ", "    "]);
  });

  it("lines up by what is seen, not by what is stored", () => {
    const rows = [
      ["日本", "x"],
      ["e\u0301", "x"],
      ["\x07", "x"],
    ];
    const columns = new Columns();
    for (const row of rows) columns.fit(row);
    expect(rows.map((row) => render(columns.align(row), false))).toEqual([
      "日本    x",
      "e\u0301       x",
      "\\u0007  x",
    ]);
  });
});

describe("a record's row", () => {
  const object = (parts = {}) => ({ apiVersion: "v1", kind: "K", metadata: { name: "n", uid: "u" }, ...parts });
  const worker = {
    id: "7",
    pod: "p",
    podUid: "u",
    container: "main",
    endpoints: [],
    models: [],
    eventChannels: [],
    eventSources: [],
  };
  const event = object({ spec: { nsid: "com.example.events.guest.publicKey" }, status: { phase: "Received" } });
  const unresolved = { resolved: false, source: "unresolved" };

  it.each([
    ["events", { contractName: "😀".repeat(40), gone: true }, `n|${"😀".repeat(29)}…|gone`],
    [
      "events",
      { contractName: "c", event, contract: object({ status: { phase: "Held" } }) },
      "n|c|Received|Held|outbound|guest.publicKey",
    ],
    ["events", { contractName: "c", event: object(), contract: null }, "n|c|-|(not found)|outbound|-"],
    ["events", { contractName: "c", truncated: true, event: object(), contract: null }, "n|c|truncated"],
    ["events", { contractName: "c", gone: true }, "n|c|gone"],
    ["events", { contractName: "c", gone: true, movedTo: "d" }, "n|c|moved|d"],
    ["contracts", { contract: object({ spec: { cpus: 2, mem: "x".repeat(99) } }) }, `n|-|-|-|-|2|${"x".repeat(59)}…`],
    ["workers", { worker }, "n|7|p|0|0|0|0"],
    [
      "engines",
      { kind: "vllm", engine: { podIP: "10.0.0.1", zmqPort: 5557, labels: {}, mooncake: unresolved } },
      "n|vllm|10.0.0.1|zmq=5557|(unresolved)",
    ],
    [
      "engines",
      { kind: "mooncake", engine: { pod: "m", podIP: "10.0.0.2", httpPort: 1, rpcPort: 2, labels: {} } },
      "n|mooncake|10.0.0.2|http=1 rpc=2|master m",
    ],
    [
      "cache",
      { kind: "CacheIndex", object: object({ status: { prefixes: { summary: { total: 0 } }, replicas: [] } }) },
      "n|CacheIndex|prefixes=0 replicas=0",
    ],
    ["cache", { kind: "CacheBackend", object: object() }, "n|CacheBackend|-"],
    [
      "cache",
      { kind: "CacheTenant", object: object({ spec: { tenantID: "t" }, status: { indexEntries: 3 } }) },
      "n|CacheTenant|entries=3 tenant=t",
    ],
  ])("shows what matters of %s (%#)", (topic, fields, expected) => {
    const data = formatOf(topic).schema.parse({ workspace: "w", name: "n", uid: "u", gone: false, ...fields });
    const row = rowOf(topic, data, true);
    expect(row.map((cell) => render([cell], false)).join("|")).toBe(`w|${expected}`);
    expect(row.length).toBeLessThanOrEqual(headingsOf(topic, true).length);
  });
});
