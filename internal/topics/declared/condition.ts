// A topic's `where`, in CEL. Nothing bounds the cost of an expression, so only the operator may write one.
import { type ASTNode, Environment, EvaluationError } from "@marcbachmann/cel-js";
import { UsageError } from "../../../api/errors.ts";
import { DECLARATION_LIMITS } from "./limits.ts";

const MAX_QUOTED = 100;

export interface Condition {
  /** Throws if the expression fails. The message quotes the expression alone, since an object may hold secrets. */
  holdsFor(object: object): boolean;
  /** The keys of each path under `self` that the expression spells out. */
  readonly paths: readonly (readonly string[])[];
}

export function parseCondition(text: string): Condition {
  const most = DECLARATION_LIMITS.expressionLength;
  if (text.length > most) throw new UsageError(`an expression may have ${most} characters`);
  const options = { enableOptionalTypes: true, homogeneousAggregateLiterals: false };
  const environment = new Environment(options).registerVariable("self", "map");
  const { error, type } = environment.check(text);
  if (error) {
    const hint = error.code === "unknown_variable" ? "; the object is self" : "";
    throw new UsageError(`${error.summary}, at character ${(error.range?.start ?? 0) + 1}${hint}`);
  }
  if (type !== "bool" && type !== "dyn") throw new UsageError(`it gives a value of type ${type}, not true or false`);
  const evaluate = environment.parse(text);
  return {
    holdsFor(self) {
      let result: unknown;
      try {
        result = evaluate({ self });
      } catch (thrown) {
        throw new TypeError(failureOf(text, thrown));
      }
      if (typeof result === "boolean") return result;
      throw new TypeError("where gives neither true nor false");
    },
    paths: [...pathsIn(evaluate.ast)],
  };
}

function failureOf(text: string, thrown: unknown): string {
  if (!(thrown instanceof EvaluationError)) return "where fails";
  const part = text.slice(thrown.range?.start, thrown.range?.end).slice(0, MAX_QUOTED);
  if (thrown.code === "no_such_key")
    return `where fails, since the object has no ${part}; allow for that as in self.?status.?phase.orValue('')`;
  // This summary names types alone.
  const cause = thrown.code === "no_such_overload" ? thrown.summary : thrown.code.replaceAll("_", " ");
  return `where fails at ${part}: ${cause}`;
}

function* pathsIn(node: unknown): Iterable<string[]> {
  if (Array.isArray(node)) for (const child of node) yield* pathsIn(child);
  else if (isNode(node)) {
    const path = pathOf(node);
    if (path) yield path;
    else yield* pathsIn(node.args);
  }
}

function isNode(value: unknown): value is ASTNode {
  return typeof value === "object" && value !== null && "op" in value;
}

function pathOf(node: ASTNode): string[] | undefined {
  if (node.op === "id") return node.args === "self" ? [] : undefined;
  if (node.op !== "." && node.op !== ".?") return undefined;
  const parent = pathOf(node.args[0]);
  return parent && [...parent, node.args[1]];
}
