import fc from "fast-check";
import { expect, test } from "vitest";
import { parseWithoutManagedFields } from "../../internal/kube/watch/managed-fields.ts";

const managed = (field = "f:spec") => [{ manager: "kubectl", fieldsV1: { [field]: {} } }];
const anObject = (managedFields = managed(), spec = {}) => ({ metadata: { managedFields, name: "a" }, spec });
const parsed = (reply) => parseWithoutManagedFields(JSON.stringify(reply));
const bare = (object) => ({ ...object, metadata: { ...object.metadata, managedFields: undefined } });

test("a watch event and a list are read without their managedFields", () => {
  const object = anObject(managed(), { ports: [80] });
  expect(parsed({ type: "ADDED", object })).toEqual({ type: "ADDED", object: bare(object) });
  expect(parsed({ items: [object, bare(object), object] })).toEqual({ items: Array(3).fill(bare(object)) });
});

test.each([
  ["a field of that name in the spec", anObject(managed(), { managedFields: ["mine"] })],
  ["a key that ends like one", anObject(managed(), { 'my"managedFields': ["mine"] })],
  ["a bracket in a managed field's name", anObject(managed("f:a],"))],
])("%s is left whole", (_, object) => {
  expect(parsed({ object })).toEqual({ object });
  expect(parsed({ items: [object, object] })).toEqual({ items: [object, object] });
});

test("whatever users write, nothing but an object's own managedFields is lost", () => {
  const text = fc.string({ unit: fc.constantFrom('"', "\\", "[", "]", "{", "}", ",", ":", "0", "managedFields") });
  const key = fc.oneof(text, fc.constant("managedFields"));
  const spec = fc.dictionary(key, fc.oneof(text, fc.array(text), fc.constant(0)), { noNullPrototype: true });
  const object = fc.tuple(text, spec).map(([field, content]) => anObject(managed(field), content));
  fc.assert(
    fc.property(fc.array(object), (items) => {
      expect(parsed({ items }).items.map(bare)).toEqual(items.map(bare));
    }),
    { numRuns: 1_000 },
  );
});

test.each(['{"object":{"metadata":{"managedFields":[{', "<html>"])("%s is refused", (text) => {
  expect(() => parseWithoutManagedFields(text)).toThrow("not JSON");
});
