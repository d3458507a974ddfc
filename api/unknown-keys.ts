import * as z from "zod";
import { didYouMean } from "./nearest.ts";

/** The schema of a request's body, or of an object in it. Its error names an unknown key and the nearest valid key. */
export function requestObject<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const error: z.core.$ZodErrorMap = (issue) =>
    issue.code === "unrecognized_keys" ? unknownKey(issue.keys[0] ?? "", Object.keys(shape)) : undefined;
  return z.strictObject(shape, { error });
}

export function unknownKey(key: string, keys: readonly string[]): string {
  const otherwise = keys.length > 12 ? "docs/settings.md lists them all" : `the keys are ${keys.join(", ")}`;
  return `unknown key ${quoteName(key)}: ${didYouMean(key.split(/[:=]/)[0] ?? "", keys, otherwise)}`;
}

/** Cuts the name at a `:` or `=`, since a typing mistake can make a secret part of a name. */
export function quoteName(name: string): string {
  return JSON.stringify(name.replace(/([:=]).+/s, "$1…").slice(0, 64));
}
