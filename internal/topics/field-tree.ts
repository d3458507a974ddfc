// Copies the listed fields of an object. A path runs through lists.

export type FieldTree = Map<string, FieldTree | "whole">;

export function fieldTreeOf(paths: Iterable<readonly string[]>): FieldTree {
  const tree: FieldTree = new Map();
  for (const path of paths) add(tree, path);
  return tree;
}

function add(tree: FieldTree, [field = "", ...rest]: readonly string[]): void {
  const branch = rest.length === 0 ? "whole" : (tree.get(field) ?? new Map());
  tree.set(field, branch);
  if (branch !== "whole") add(branch, rest);
}

/**
 * A parent with no listed field is left out, so that the first write of another field changes nothing.
 * `leftOut` is told of each path that is dropped, at the highest level that holds nothing listed.
 */
export function pick(value: unknown, tree: FieldTree, leftOut?: (path: string) => void, prefix = ""): unknown {
  if (Array.isArray(value)) return value.map((item) => pick(item, tree, leftOut, prefix) ?? {});
  if (typeof value !== "object" || value === null) return undefined;
  let picked: Record<string, unknown> | undefined;
  for (const field in value) {
    const branch = tree.get(field);
    const child: unknown = value[field as keyof object];
    if (child === undefined) continue;
    if (!branch) leftOut?.(prefix + field);
    const kept = branch === "whole" ? child : branch && pick(child, branch, leftOut, leftOut && `${prefix}${field}.`);
    if (kept === undefined) continue;
    picked ??= {};
    picked[field] = kept;
  }
  return picked;
}
