import * as z from "zod";

/** The workspaces that a source owns. A kcp source without an alias uses kcp's paths as they are. */
export const claimSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("kubernetes"), name: z.string() }),
  z.object({ kind: z.literal("kcp"), alias: z.string().optional() }),
]);
export type Claim = z.infer<typeof claimSchema>;

const KCP_ROOTS = ["root", "user", "home", "system"];

/** The names that a claim covers. A stem that ends in `:` or `/` is a prefix, and any other stem is an exact name. */
function stemsOf(claim: Claim): string[] {
  if (claim.kind === "kubernetes") return [claim.name, `${claim.name}/`];
  if (claim.alias !== undefined) return [`${claim.alias}:`];
  return ["root", "root/", ...KCP_ROOTS.map((root) => `${root}:`)];
}

function isPrefix(stem: string): boolean {
  return stem.endsWith(":") || stem.endsWith("/");
}

export function claimCovers(claim: Claim, workspace: string): boolean {
  return stemsOf(claim).some((stem) => (isPrefix(stem) ? workspace.startsWith(stem) : workspace === stem));
}

export function claimsOverlap(a: Claim, b: Claim): boolean {
  return stemsOf(a).some((stem) => claimCovers(b, stem)) || stemsOf(b).some((stem) => claimCovers(a, stem));
}

/** The workspace of a namespace within a cluster or a kcp workspace. Without a namespace, it is `parent` itself. */
export function namespaceWorkspace(parent: string, namespace: string | undefined): string {
  return namespace ? `${parent}/${namespace}` : parent;
}

export function isGlob(text: string): boolean {
  return text.includes("*");
}

/** Asks `decide` once for each workspace, and starts afresh when it holds `limit` answers. */
export function remembering(limit: number, decide: (workspace: string) => boolean): (workspace: string) => boolean {
  const answers = new Map<string, boolean>();
  return (workspace) => {
    let answer = answers.get(workspace);
    if (answer === undefined) {
      if (answers.size >= limit) answers.clear();
      answer = decide(workspace);
      answers.set(workspace, answer);
    }
    return answer;
  };
}

/** A glob is asked about the same few workspaces once for each record, so it remembers this many answers. */
const REMEMBERED_ANSWERS = 10_000;

/** A workspace pattern: `*` stops at `:` and `/`, and `**` does not. Matching never backtracks. */
export class Glob {
  readonly pattern: string;
  readonly #parts: readonly string[];
  readonly matches = remembering(REMEMBERED_ANSWERS, (workspace) =>
    this.#positionsAfter(workspace).has(this.#parts.length),
  );

  constructor(pattern: string) {
    this.pattern = pattern;
    this.#parts = pattern.match(/\*\*+|./gsu)?.map((part) => part.slice(0, 2)) ?? [];
  }

  /** Whether some workspace of this claim could match. */
  reaches(claim: Claim): boolean {
    return stemsOf(claim).some((stem) => (isPrefix(stem) ? this.#positionsAfter(stem).size > 0 : this.matches(stem)));
  }

  /** True only if this glob matches every workspace that the other does. It compares the patterns, star by star. */
  covers(other: Glob): boolean {
    return this.#positionsAfter(other.#parts).has(this.#parts.length);
  }

  /** Every place in the pattern where matching can stand once it has read `text`, or another pattern's parts. */
  #positionsAfter(text: Iterable<string>): Set<number> {
    let positions = this.#skippingStars(new Set([0]));
    for (const character of text) {
      const next = new Set<number>();
      for (const position of positions) {
        const part = this.#parts[position];
        if (part === "**" || (part === "*" && character !== ":" && character !== "/" && character !== "**"))
          next.add(position);
        else if (part === character) next.add(position + 1);
      }
      positions = this.#skippingStars(next);
    }
    return positions;
  }

  #skippingStars(positions: Set<number>): Set<number> {
    for (const position of positions) if (this.#parts[position]?.startsWith("*")) positions.add(position + 1);
    return positions;
  }
}

/**
 * A cluster's identity is a comma-separated list of `kind:value` marks, the most specific first. RBAC decides which
 * marks a process can read, so two identities are compared on the first kind that both have.
 */
export function isSameCluster(a: string, b: string): boolean {
  const theirs = b.split(",");
  for (const mark of a.split(",")) {
    const kind = mark.slice(0, mark.indexOf(":") + 1);
    const other = kind === "" ? undefined : theirs.find((candidate) => candidate.startsWith(kind));
    if (other !== undefined) return other === mark;
  }
  return true;
}
