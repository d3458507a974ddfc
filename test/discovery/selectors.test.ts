import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { UsageError } from "../../api/errors.ts";
import { LabelSelector } from "../../internal/runtime/label-selector.ts";
import { rig } from "./rig.ts";

const parse = (text: string) => LabelSelector.parse(text);

describe("a label selector", () => {
  it.each([
    ["", true],
    ["a.io/b=1", true],
    ["a.io/b == 1 , empty=", true],
    ["a.io/b!=1", false],
    ["missing!=1", true],
    ["missing=", false],
    ["a.io/b in (2, 1),empty", true],
    ["a.io/b notin (1,2)", false],
    ["missing notin (1)", true],
    ["!empty", false],
    ["constructor", false],
    ["a.io/b in (1,not-legal-),_x!=1", true],
  ])("%j matches as in Kubernetes: %s", (text, matches) => {
    expect(parse(text).matches({ "a.io/b": "1", empty: "" })).toBe(matches);
  });

  it.each(["a=1,", "a in 1", "a in (1", "a in (1 2)", "a=1 b=2", "=1", "a>x"])("%j is refused", (text) => {
    expect(() => parse(text)).toThrow(UsageError);
  });

  it("that covers others matches all that any of them does, as the API server is told it", () => {
    const terms = ["a", "!a", "a=1", "a=2", "a!=1", "a in (1,2)", "a notin (2,3)", "a>1", "a<3", "b=1", "b"];
    const selector = fc.subarray(terms, { maxLength: 3 }).map((chosen) => parse(chosen.join()));
    const labels = fc.dictionary(fc.constantFrom("a", "b"), fc.constantFrom("1", "2", "3"));
    const covers = fc.property(selector, selector, selector, labels, (x, y, z, set) => {
      const covering = parse(LabelSelector.covering([x, y, z]).text ?? "");
      return covering.matches(set) || ![x, y, z].some((one) => one.matches(set));
    });
    fc.assert(covers, { numRuns: 2_000 });
  });
});

describe("the API server is asked for", () => {
  const asked = (...args: Parameters<typeof rig>) => [...rig(...args).source.watches.values()][0]?.labelSelector;

  it("the slices with Dynamo's label, or with all the labels given", () => {
    expect(asked("workers")).toBe("nvidia.com/dynamo-discovery-enabled=true");
    expect(asked("workers", { workersSelector: "a=1,b=2" })).toBe("a=1,b=2");
  });

  it("the pods with what every selector in use requires, the same for both topics", () => {
    const options = {
      vllmSelector: "team=ml,app=vllm",
      mooncakeSelector: "app=mooncake,team=ml",
      workersSelector: "team=ml",
    };
    expect(asked("engines", options)).toBe("team=ml,app in (vllm,mooncake)");
    const both = { ...options, topics: ["workers", "engines"], workersMode: "container" } as const;
    expect([asked("engines", both), asked("workers", both)]).toEqual(["team=ml", "team=ml"]);
  });

  it("nothing, if a selector is malformed", () => {
    expect(() => asked("engines", { mooncakeSelector: "app in x" })).toThrow(/^at position 8, expected values in/);
  });
});
