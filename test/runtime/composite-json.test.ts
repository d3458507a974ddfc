import { expect, test } from "vitest";
import { CompositeJson } from "../../internal/runtime/composite-json.ts";
import { SharedJson } from "../../internal/runtime/shared-json.ts";

test("is shared only where every member and the keys are the same", () => {
  const [node, owner, other] = ["1", "2", "3"].map((text) => new SharedJson(text));
  const keys = ["node", "owner"];
  expect(CompositeJson.of([node, owner], keys)).toBe(CompositeJson.of([node, owner], keys));
  expect(String(CompositeJson.of([node, other], keys))).toBe('{"node":1,"owner":3}');
  expect(String(CompositeJson.of([node, other]))).toBe("[1,3]");
  expect(String(CompositeJson.of([node]))).toBe("[1]");
});
