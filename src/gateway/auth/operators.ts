// A source's operator is a caller that may list every topic in all of the source's namespaces, or kcp workspaces.
import { type Claim, Glob } from "../../../api/workspaces.ts";
import type { Admitted } from "./admission.ts";

/** RBAC grants this resource only by a rule that has `*`. So the verdict needs no leader to say which topics there are. */
const EVERY_TOPIC = "*";

export function mayListAll({ may }: Admitted, workspace: string | Glob): Promise<boolean> {
  return may({ verb: "list", workspace, topic: EVERY_TOPIC });
}

/** No RBAC speaks for a whole kcp, so with `--auth kubernetes` such a source has no operator. */
export function operates(admitted: Admitted, claim: Claim): Promise<boolean> {
  if (claim.kind === "kubernetes") return mayListAll(admitted, new Glob(`${claim.name}/*`));
  return mayListAll(admitted, new Glob(claim.alias === undefined ? "**" : `${claim.alias}:**`));
}
