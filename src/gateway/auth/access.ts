import type { SignIn } from "../../../api/gateway.ts";
import type { Claim, Glob } from "../../../api/workspaces.ts";

/** The verbs of Kubernetes' RBAC, and `work` for a group's member. */
export type AccessVerb = "get" | "list" | "watch" | "work" | "create" | "update" | "delete";

export interface Access {
  readonly verb: AccessVerb;
  /** A glob asks for every workspace that it could match. */
  readonly workspace: string | Glob;
  readonly topic: string;
  /** Set if the request is about one record. */
  readonly name?: string | undefined;
  readonly subresource?: "status" | undefined;
}

export interface Caller {
  /** For the log, and for the limits of each caller. It is no secret. */
  readonly name: string;
  /** Whether the caller has anything to do with this workspace. It decides nothing about records. */
  belongsTo(workspace: string | Glob): boolean;
  /** The same for a whole source. */
  reaches(claim: Claim): boolean;
  /** Rejects if the review fails. */
  may(access: Access): Promise<boolean>;
}

export interface Credential {
  readonly token: string | undefined;
  /** The address that the request came from. */
  readonly address: string;
}

/** One kind of `--auth`. */
export interface Auth {
  readonly signIn: SignIn;
  /**
   * Undefined if the credential is not known to whoever decides about this workspace, or if nobody does. Rejects if the
   * review fails. Without a workspace, it throws a CommandError if it cannot tell whom to ask.
   */
  authenticate(credential: Credential, workspace: string | Glob | undefined): Promise<Caller | undefined>;
  close?(): void;
}
