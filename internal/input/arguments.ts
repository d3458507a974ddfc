// Checks the objects that a program passes to the library's calls.
import * as z from "zod";
import { nearest } from "../../api/nearest.ts";
import { checkValue, mapping } from "./option-rules.ts";

export const callback = z.custom<never>((value) => typeof value === "function", "must be a function").nullable();

/** The check goes by shape, since a test runner's sandbox may have an AbortSignal class of its own. */
export const abortSignal = z
  .custom<AbortSignal>(
    (value) => typeof Object(value).addEventListener === "function" && "aborted" in Object(value),
    "must be an AbortSignal",
  )
  .nullable();

/** Makes a check that throws a UsageError for an unknown key, or a value that breaks its rule. `name` begins the message. */
export function argumentCheck(name: string, rules: z.ZodRawShape): (argument: unknown) => void {
  const schema = mapping(rules);
  const keys = Object.keys(rules);
  return (argument) => checkValue(name, schema, isObject(argument) ? membersOf(argument, keys) : argument);
}

/**
 * Returns the members of an argument that are to be checked, without those that are undefined. An instance of a class
 * may have state and methods of its own, so only its `keys` and its likely misspellings of a callback are returned.
 * The result is null for an instance with no such member, such as a signal that is given in place of the options.
 */
export function membersOf(argument: object, keys: readonly string[]): Record<string, unknown> | null {
  const valuesOf = (names: readonly string[]) =>
    Object.fromEntries(
      names.map((name) => [name, Reflect.get(argument, name)]).filter(([, value]) => value !== undefined),
    );
  if (isPlain(argument)) return valuesOf(Object.keys(argument));
  const [present, absent] = [keys.filter((key) => key in argument), keys.filter((key) => !(key in argument))];
  const misspelt = [argument, Object.getPrototypeOf(argument)]
    .flatMap(Object.getOwnPropertyNames)
    .filter((name) => /^on[A-Z]/.test(name) && nearest(name, absent) !== undefined);
  return present.length + misspelt.length > 0 ? valuesOf([...present, ...misspelt]) : null;
}

export function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Recognises an object literal from any realm, such as a `vm` context. */
export function isPlain(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
