import fc from "fast-check";
import { expect, test } from "vitest";
import { parseObjects } from "../../internal/kube/watch/object-texts.ts";
import { jsonText } from "../../internal/topics/json-text.ts";

const managed = (field = "f:spec") => [{ manager: "kubectl", fieldsV1: { [field]: {} } }];
const anObject = (managedFields = managed(), spec = {}) => ({ metadata: { managedFields, name: "a" }, spec });
const bare = ({ metadata: { managedFields: _, ...metadata }, ...rest }) => ({ metadata, ...rest });
const parsed = (text, key = "items", reading = { wantsText: true }) => parseObjects(Buffer.from(text), key, reading);

test("a watch event and a list are read without their managedFields, and each object's text is kept", () => {
  const object = anObject(managed(), { ports: [80], note: "naïve ☃" });
  const text = JSON.stringify(bare(object));
  expect(parsed(JSON.stringify({ type: "ADDED", object }), "object")).toEqual({
    reply: { type: "ADDED", object: bare(object) },
    texts: [text],
  });
  expect(parsed(JSON.stringify({ kind: "List", items: [object, bare(object)], metadata: { continue: "☃" } }))).toEqual({
    reply: { kind: "List", items: [bare(object), bare(object)], metadata: { continue: "☃" } },
    texts: [text, text],
  });
});

test("managedFields stay where they are needed", () => {
  const list = { items: [anObject()] };
  expect(parsed(JSON.stringify(list), "items", { needsManagedFields: true }).reply).toEqual(list);
});

test.each([
  ["first", { managedFields: managed(), name: "a" }],
  ["last", { name: "a", managedFields: managed() }],
  ["in the middle", { name: "a", managedFields: managed("f:a],"), uid: "u" }],
  ["alone", { managedFields: managed() }],
  ["null", { managedFields: null, name: "a" }],
])("managedFields that come %s are left out, however the reply is indented", (_, metadata) => {
  for (const indent of [0, 2]) {
    const { reply } = parsed(JSON.stringify({ items: [{ metadata }] }, undefined, indent));
    expect(reply).toStrictEqual({ items: [bare({ metadata })] });
  }
});

test.each([
  '{"items":[]}',
  '{"items":null}',
  '{"items":[1,null,{},{"metadata":[]}]}',
  "{}",
  "[]",
  '{"a":{"items":[1]}}',
])("%s is read as it is", (text) => expect(parsed(text).reply).toEqual(JSON.parse(text)));

test("whatever users write, nothing but an object's own managedFields is lost", () => {
  const text = fc.string({ unit: fc.constantFrom('"', "\\", "[", "]", "{", "}", ",", ":", "0", "é", "managedFields") });
  const key = fc.oneof(text, fc.constantFrom("managedFields", "metadata", "items"));
  const value = fc.oneof(text, fc.array(text), fc.constantFrom(0, { managedFields: ["mine"] }));
  const spec = fc.dictionary(key, value, { noNullPrototype: true });
  const object = fc.tuple(text, spec).map(([field, content]) => anObject(managed(field), content));
  fc.assert(
    fc.property(fc.array(object), (items) => {
      const kept = items.map(bare);
      expect(parsed(JSON.stringify({ items }))).toEqual({
        reply: { items: kept },
        texts: kept.map((item) => JSON.stringify(item)),
      });
    }),
    { numRuns: 1_000 },
  );
});

test("a reply that ends anywhere before its end is refused", () => {
  const whole = JSON.stringify({ items: [anObject(), anObject()], metadata: {} });
  for (let end = 0; end < whole.length; end++) expect(() => parsed(whole.slice(0, end))).toThrow("not JSON");
  expect(() => parsed("<html>")).toThrow("not JSON");
});

test("a record holds the same text, and so the same digest, however the API server spelt its object", () => {
  const scalar = fc.constantFrom(
    ...["0", "-0", "1", "100", "1e2", "1e3", "12e2", "1.0", "0.5", "5e-1", "1e21", "1e+21", "9007199254740993"],
    ...["true", "null", '""', '"a"', '"\\u003c"', '"\\/"', '"\\n"', '"\\u2028"', '"é😀"', " 1", "1\n"],
  );
  const key = fc.constantFrom("a", "b", "\\u0061", "1", "2", "", "__proto__");
  const { json } = fc.letrec((tie) => ({
    json: fc.oneof(
      { maxDepth: 3 },
      scalar,
      fc.array(tie("json"), { maxLength: 3 }).map((items) => `[${items}]`),
      fc.array(fc.tuple(key, tie("json")), { maxLength: 3 }).map((all) => `{${all.map(([k, v]) => `"${k}":${v}`)}}`),
    ),
  }));
  fc.assert(
    fc.property(json, (text) => jsonText(JSON.parse(text), text) === JSON.stringify(JSON.parse(text))),
    { numRuns: 10_000, examples: [["[1e3, 1]"], ['{"2":1,"1":1}']] },
  );
});

test("a text that nests too deeply is refused, though it needs no serializing", () => {
  const text = `${"[".repeat(500)}${"]".repeat(500)}`;
  expect(() => jsonText(JSON.parse(text), text)).toThrow("nests");
});
