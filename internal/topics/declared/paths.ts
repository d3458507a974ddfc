import { UsageError } from "../../../api/errors.ts";
import { DECLARATION_LIMITS } from "./limits.ts";

/** A key after a dot or in quoted brackets, and then the brackets that make it a list. */
const STEP = /(?:\.((?:[^\s.[\]\\*,{}$]|\\.)+)|\.?\[(?:"([^"]+)"|'([^']+)')\])(\[\*?\])?/y;

export interface Step {
  readonly key: string;
  /** The path goes on into each item of this list. */
  readonly isList: boolean;
}

export type Path = readonly Step[];

/** Takes `spec.volumes[].name` and `data["tls.crt"]`, and kubectl's spellings `.spec.volumes[*].name` and `data.tls\.crt`. */
export function parsePath(written: string): Path {
  const { pathDepth, pathLength } = DECLARATION_LIMITS;
  if (written.length > pathLength) throw new UsageError(`a path may have ${pathLength} characters`);
  const text = `.${written.trim().replace(/^\./, "")}`;
  const path: Step[] = [];
  for (STEP.lastIndex = 0; STEP.lastIndex < text.length; ) {
    const [whole, plain, doubleQuoted, singleQuoted, list] = STEP.exec(text) ?? [];
    if (whole === undefined) {
      const advice = /\[\d+\]/.test(text)
        ? "write [] for every item, and no index"
        : 'write one such as spec.volumes[].name or data["tls.crt"]';
      throw new UsageError(`${JSON.stringify(written.slice(0, 200))} is not a path: ${advice}`);
    }
    path.push({
      key: doubleQuoted ?? singleQuoted ?? plain?.replace(/\\(.)/g, "$1") ?? "",
      isList: list !== undefined,
    });
  }
  if (path.length > pathDepth) throw new UsageError(`a path may be ${pathDepth} keys deep`);
  return path;
}

export function keysOf(path: Path): string[] {
  return path.map(({ key }) => key);
}

export function hasList(path: Path): boolean {
  return path.some(({ isList }) => isList);
}

export function pathText(path: Path): string {
  const steps = path.map(
    ({ key, isList }) => `${/^[\w/-]+$/.test(key) ? `.${key}` : `["${key}"]`}${isList ? "[]" : ""}`,
  );
  return steps.join("").replace(/^\./, "");
}

/** The values at the path, without those that are absent. Throws if the object's lists are not where the path has them. */
export function valuesAt(object: object, path: Path): unknown[] {
  let values: unknown[] = [object];
  for (const [depth, { key, isList }] of path.entries()) {
    const parents = values;
    values = [];
    for (const parent of parents) {
      const value: unknown = isOwn(parent, key) ? Reflect.get(parent, key) : undefined;
      if (value === undefined || value === null) continue;
      if (Array.isArray(value) !== isList) {
        const where = pathText([...path.slice(0, depth), { key, isList: false }]);
        throw new TypeError(isList ? `${where} is not a list` : `${where} is a list, so its path needs ${key}[]`);
      }
      for (const item of Array.isArray(value) ? value : [value]) if (item !== null) values.push(item);
    }
  }
  return values;
}

function isOwn(value: unknown, key: string): value is object {
  return typeof value === "object" && value !== null && Object.hasOwn(value, key);
}
