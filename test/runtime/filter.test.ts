import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { SelectorError } from "../../api/errors.ts";
import { WATCH_LIMITS } from "../../api/watch.ts";
import { Filter } from "../../internal/runtime/filter.ts";

const DATA = {
  name: "key",
  contractName: "",
  contract: null,
  event: {
    metadata: { labels: { tier: "gold", "a.io/b": "10", in: "notin", empty: "" }, annotations: { "a.io/b c": "x" } },
    spec: { tag: String.raw`a,b=c\d`, spaced: " a ", port: 22, zero: 0, off: false, none: null, empty: {} },
    status: { conditions: [{ type: "Ready" }] },
  },
};

const matches = (options, data = DATA) => Filter.parse("events", options).matches("ws key", (field) => data[field]);

function refusalOf(options, topic = "events") {
  try {
    Filter.parse(topic, options);
  } catch (error) {
    expect(error).toBeInstanceOf(SelectorError);
    return `${error.code} ${error.message}`;
  }
  return "accepted";
}

describe("labels", () => {
  it.each([
    ["tier=gold", true],
    [" tier == gold ,\ta.io/b\n", true],
    ["tier!=gold", false],
    ["tier in(silver,gold),!missing", true],
    ["tier notin (silver,gold)", false],
    ["missing notin (a),missing!=a", true],
    ["missing=", false],
    ["empty=,empty in (),empty in (a,)", true],
    ["in in (notin),in=notin,in", true],
    ["a.io/b>9,a.io/b<011", true],
    ["a.io/b>10", false],
    ["tier<1", false],
    ["missing<1", false],
    ["constructor", false],
  ])("%j matches: %s", (labels, expected) => {
    expect(matches({ labels })).toBe(expected);
  });

  it("takes an object without labels as one with none", () => {
    const bare = { event: { metadata: {} } };
    expect([matches({ labels: "!tier" }, bare), matches({ labels: "tier" }, bare)]).toEqual([true, false]);
  });

  it.each([
    ["tier=gold,", "11, expected a label's key, but found the end"],
    ["=gold", `1, expected a label's key, but found "=gold"`],
    ["tier gold", `6, expected =, ==, !=, in, notin, <, > or a comma, but found "gold"`],
    ["tier inx (a)", "6, expected =, ==, !=, in, notin"],
    ["a=1 b=2", `5, expected a comma, but found "b=2"`],
    ["!a=1", "3, expected a comma"],
    ["a in 1", "6, expected values in parentheses"],
    ["a in (1 2)", "9, expected a comma or )"],
    ["a in (1", "8, expected a comma or ), but found the end"],
    ["a>-1", "3, expected a whole number"],
    [`a>${2n ** 63n}`, "3, expected a whole number"],
    ["a,A.io/b", `3, "A.io/b" is not a label's key`],
    ["a/b/c", `1, "a/b/c" is not a label's key`],
    ["a=gold-", `3, "gold-" is not a label's value`],
    [`a=${"x".repeat(64)}`, `3, "${"x".repeat(64)}" is not a label's value`],
    ["a=\x1b[2J", String.raw`3, "\u001b[2J" is not`],
  ])("%j is refused at its position", (labels, problem) => {
    expect(refusalOf({ labels })).toContain(`invalid labels: at position ${problem}`);
  });

  it("are those of each topic's main object, and workers have none", () => {
    const labels = { tier: "gold" };
    const isSelected = (topic, data) => Filter.parse(topic, { labels: "tier=gold" }).matches("", (name) => data[name]);
    expect(isSelected("contracts", { contract: { metadata: { labels } } })).toBe(true);
    expect(isSelected("events", { event: { metadata: {} }, contract: { metadata: { labels } } })).toBe(false);
    expect(isSelected("cache", { object: { metadata: { labels } } })).toBe(true);
    expect(isSelected("engines", { engine: { labels } })).toBe(true);
    expect(refusalOf({ labels: "a" }, "workers")).toMatch(/^invalid labels: a record of workers has no labels/);
  });
});

describe("fields", () => {
  it.each([
    ["name=key", true],
    [",name==key,,contractName=,", true],
    ["name=key,name!=key", false],
    [String.raw`event.spec.tag=a\,b\=c\\d`, true],
    ["event.spec.spaced= a ", true],
    ["event.spec.port=22,event.spec.zero=0,event.spec.off=false", true],
    ["event.spec.port=22.0", false],
    ["event.spec.missing=,event.spec.none=,contract=,contract.status.phase=", true],
    ["contract.status.phase!=Held", true],
    ["event.spec.empty=", false],
    ["event.spec.empty=[object Object]", false],
    ["event.spec!=,event.status.conditions!=", true],
    ["event.status.conditions.0.type=Ready,event.status.conditions.1.type=", true],
    [String.raw`event.metadata.annotations.a\.io/b\ c=x`, true],
    ["event.metadata.labels.a.io/b=10", false],
    ["event.constructor=,event.__proto__=,name.length=,name.0=,event.status.conditions.length=", true],
  ])("%j matches: %s", (fields, expected) => {
    expect(matches({ fields })).toBe(expected);
  });

  it("can ask for any text, under any key", () => {
    const text = fc.string({ unit: fc.constantFrom(..."a\\.,=![] \n😀") });
    const property = fc.property(text, text, (key, value) => {
      const term = `event.k${key.replace(/[^a😀]/gu, "\\$&")}=${value.replace(/[\\,=]/g, "\\$&")}`;
      const holding = (held) => ({ name: "key", event: { [`k${key}`]: held } });
      const fields = `${term},name=key`;
      return matches({ fields }, holding(value)) && !matches({ fields }, holding(`${value}a`));
    });
    fc.assert(property);
  });

  it.each([
    ["name", "5, expected =, == or !=, but found the end"],
    ["name = key", `5, expected =, == or !=, but found " = key"`],
    ["name=a, uid=b", "8, expected a field's name"],
    ["event..spec=a", "7, expected a field's name"],
    ["name in (a)", "5, expected =, == or !="],
    ["name=😀=b", String.raw`7, a value writes = as \=`],
    [String.raw`name=a\b`, "7, a value writes"],
    ["name=a\\", "7, a value writes"],
    ["event.status.conditions[0].type=a", "24, expected a dot before an index"],
    [
      "name=a,spec.tag=b",
      `8, a record of events has no field "spec" to select by: did you mean event.spec or contract.spec?`,
    ],
    ["evnt.spec.tag=b", `1, a record of events has no field "evnt" to select by: did you mean event?`],
    [
      "truncated=true",
      `1, a record of events has no field "truncated" to select by: a path begins with one of workspace,`,
    ],
    ["__proto__.x=", `1, a record of events has no field "__proto__"`],
  ])("%j is refused at its position", (fields, problem) => {
    expect(refusalOf({ fields })).toContain(`invalid fields: at position ${problem}`);
  });

  it("knows the fields of each topic", () => {
    expect(refusalOf({ fields: "kind=vllm,engine.zmqPort=1" }, "engines")).toBe("accepted");
    expect(refusalOf({ fields: "kind=ContractEvent" }, "events")).toContain("did you mean event.kind or");
    expect(refusalOf({ fields: "pod=a" }, "workers")).toContain("did you mean worker.pod?");
    expect(refusalOf({ fields: "metadata.name=a" }, "cache")).toContain("did you mean object.metadata?");
  });
});

describe("shard", () => {
  const sharesOf = (key: string, count: number) =>
    Array.from({ length: count }, (_, index) => index).filter((index) =>
      Filter.parse("events", { shard: `${index}/${count}` }).matches(key, () => undefined),
    );

  it("goes by the first four bytes of the key's SHA-256", () => {
    // The SHA-256 of "abc" begins with ba7816bf, and that of "" with e3b0c442.
    expect([sharesOf("abc", 1_000), sharesOf("", 1_000)]).toEqual([[0xba7816bf % 1_000], [0xe3b0c442 % 1_000]]);
  });

  it("puts each key in one share", () => {
    fc.assert(fc.property(fc.string(), fc.integer({ min: 1, max: 9 }), (key, n) => sharesOf(key, n).length === 1));
  });

  it.each([
    ["", "1, expected a share such as 2/5, but found the end"],
    ["-1/5", "1, expected a share"],
    ["2", "2, expected a slash"],
    ["2/", "3, expected the number of shares"],
    ["2/5.5", `4, expected the end, but found ".5"`],
    ["0/0", "3, the number of shares must be from 1"],
    [`0/${"9".repeat(400)}`, "3, the number of shares must be from 1"],
    ["5/5", "1, shares count from 0, so the last is 4/5"],
  ])("%j is refused at its position", (shard, problem) => {
    expect(refusalOf({ shard })).toContain(`invalid shard: at position ${problem}`);
  });
});

describe("a filter", () => {
  it("needs each of its parts to match", () => {
    const all = { labels: "tier", fields: "name=key", shard: "0/1" };
    const others = [{}, { labels: "!tier" }, { fields: "name=" }, { shard: `0/${2 ** 32}` }];
    expect(others.map((other) => matches({ ...all, ...other }))).toEqual([true, false, false, false]);
  });

  it("leaves out what selects everything", () => {
    expect(Filter.parse("workers", { labels: " ", fields: "," })).toBeUndefined();
    expect(Filter.parse("events", { labels: "", shard: "1/2" }).options).toStrictEqual({ shard: "1/2" });
  });

  it("may be as long as the limit, and no longer", () => {
    const fields = "name=".padEnd(WATCH_LIMITS.selectorLength, "a");
    expect(refusalOf({ fields })).toBe("accepted");
    expect(refusalOf({ fields: `${fields}a` })).toBe("too-large fields: it has 4097 characters, and may have 4096");
  });

  it("is accepted or refused with a position, whatever its text", () => {
    const text = fc.string({ unit: fc.constantFrom("name", " in ", ..."1/.,=!()<\\[ \0") });
    const property = fc.property(fc.constantFrom("labels", "fields", "shard"), text, (name, selector) => {
      expect(refusalOf({ [name]: selector })).toMatch(new RegExp(`^(accepted$|invalid ${name}: at position \\d+, )`));
    });
    fc.assert(property, { numRuns: 2_000 });
  });
});
