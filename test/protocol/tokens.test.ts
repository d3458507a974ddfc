import { expect, it } from "vitest";
import { decodeToken, encodeToken } from "../../api/subjects.ts";
import vectors from "../../docs/token-vectors.json" with { type: "json" };

it.each(vectors)("$token is the shared vector's text, encoded", ({ text, token }) => {
  expect(encodeToken(text)).toBe(token);
  expect(decodeToken(token)).toBe(text);
});
