import fc from "fast-check";
import { expect, test } from "vitest";
import { utf8 } from "../../internal/nats/publish/utf8.ts";

test("bytes cut from the slab are those of Buffer.from, and later texts leave them alone", () => {
  const text = fc.tuple(fc.string({ unit: "binary" }), fc.nat(3_000)).map(([part, times]) => part.repeat(times));
  fc.assert(
    fc.property(fc.array(text), (texts) => {
      const encoded = texts.map(utf8);
      expect(texts.every((text, index) => Buffer.from(text).equals(encoded[index]))).toBe(true);
    }),
  );
});
