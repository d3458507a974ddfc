import fc from "fast-check";
import { expect, test } from "vitest";
import { compareText, formatFloat32, quote } from "../../internal/topics/cache/status/go-text.ts";

test.each([
  [0, "0"],
  [1, "1"],
  [0.75, "0.75"],
  [0.8, "0.8"],
  [1 / 3, "0.33333334"],
  [2 / 3, "0.6666667"],
  [0.123456789, "0.12345679"],
  [0.99999999, "1"],
  [1e-7, "0.0000001"],
  [1.5e-10, "0.00000000015"],
  [-0, "-0"],
  [129 / 512, "0.25195312"],
  [131 / 512, "0.25585938"],
  [5 / 2048, "0.0024414062"],
  [1 / 4096, "0.00024414063"],
  [-2.5, "-2.5"],
  [2 ** -149, `0.${"0".repeat(44)}1`],
  [3.4028234663852886e38, `34028235${"0".repeat(31)}`],
])("the rate %d is spelt %s", (rate, text) => {
  expect(formatFloat32(rate)).toBe(text);
});

test("every rate reads back as the same float32, and has no exponent", () => {
  fc.assert(
    fc.property(fc.float({ min: 0, max: 1, noNaN: true }), (rate) => {
      expect(formatFloat32(rate)).toMatch(/^\d(\.\d*[1-9])?$/);
      expect(Math.fround(Number(formatFloat32(rate)))).toBe(rate);
    }),
  );
});

test("quoting escapes what does not print, and keeps what does", () => {
  expect(quote('a "b"\\ é😀\n\x1b\x7f\u00a0\u{e0001}')).toBe('"a \\"b\\"\\\\ é😀\\n\\x1b\\x7f\\u00a0\\U000e0001"');
});

test("text is ordered by its UTF-8 bytes", () => {
  expect(["😀", "\uff5e", "a", "B"].sort(compareText)).toEqual(["B", "a", "\uff5e", "😀"]);
});
