import { messageOf } from "../../api/errors.ts";
import { kindText, type ServedKind } from "../../internal/kinds/kind-name.ts";
import { Discovery } from "../../internal/kube/discovery.ts";
import { KindFinder } from "../../internal/kube/kind-finder.ts";
import { type Projection, queryOf } from "../../internal/runtime/projection.ts";
import { mismatchesOf } from "../server/declared-topics.ts";
import type { OpenedSource } from "../server/sources.ts";
import type { Findings } from "./findings.ts";

/** Checks each declared topic against its kinds as a cluster serves them. A kind that is missing has been reported. */
export async function examineDeclared(
  { source, client }: OpenedSource,
  projections: readonly Projection[],
  findings: Findings,
): Promise<void> {
  const finder = new KindFinder(new Discovery(client));
  for (const { topic, inputs, scopeProblem } of projections) {
    const kinds = new Map<string, ServedKind>();
    const warnings: string[] = [];
    for (const [name, input] of Object.entries(inputs)) {
      const wanted = queryOf(input)?.kind;
      const kind = wanted && (await finder.find(wanted).catch(() => undefined));
      if (!kind) continue;
      kinds.set(name, kind);
      const unchecked = (error: unknown): void =>
        void warnings.push(`cannot check the paths of ${kindText(kind)}: ${messageOf(error)}`);
      warnings.push(...(await mismatchesOf(source, input, kind, unchecked)));
    }
    for (const warning of warnings) findings.add("warning", "topic", `${topic}: ${warning}`);
    const problem = scopeProblem?.((input) => kinds.get(input)?.isNamespaced);
    if (problem !== undefined) findings.add("failed", "topic", `${topic}: ${problem}`);
    else if (warnings.length === 0 && kinds.size === Object.keys(inputs).length)
      findings.add("ok", "topic", `${topic} fits its kinds`);
  }
}
