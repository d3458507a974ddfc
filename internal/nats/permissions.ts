// What each kind of NATS user needs, and no more. docs/security.md gives the reason for each grant.
import { encodeToken, type Subjects } from "../../api/subjects.ts";

export type Role =
  | { readonly kind: "workspace"; readonly workspace: string; readonly writes: boolean; readonly groups: boolean }
  | { readonly kind: "operator"; readonly writes: boolean; readonly groups: boolean }
  | { readonly kind: "bus" };

/** In the form of a user's `permissions` in nats-server's configuration. */
export interface Permissions {
  readonly publish: { readonly allow: readonly string[] };
  readonly subscribe: { readonly allow: readonly string[] };
}

/** No role's prefix lies under another's. It is private because no other role may subscribe to it. */
export function inboxPrefixOf(subjects: Subjects, role: Role): string {
  const owner = role.kind === "workspace" ? `workspace.${encodeToken(role.workspace)}` : role.kind;
  return `_INBOX.${subjects.bus}.${owner}`;
}

export function permissionsOf(subjects: Subjects, role: Role, inboxPrefix: string): Permissions {
  const { publish, subscribe } = role.kind === "bus" ? busGrants(subjects) : subscriberGrants(subjects, role);
  return { publish: { allow: publish }, subscribe: { allow: [`${inboxPrefix}.>`, ...subscribe] } };
}

interface Grants {
  readonly publish: readonly string[];
  readonly subscribe: readonly string[];
}

function subscriberGrants(subjects: Subjects, role: Exclude<Role, { kind: "bus" }>): Grants {
  const { bus, stream } = subjects;
  const workspace = role.kind === "workspace" ? role.workspace : undefined;
  const state = workspace === undefined ? subjects.allState : `${bus}.state.${encodeToken(workspace)}.>`;
  const publish = [
    subjects.status(workspace),
    subjects.explain(workspace),
    // The server holds the filter of a new consumer to the one in this subject. The other three go by name alone.
    `$JS.API.CONSUMER.CREATE.${stream}.*.${state}`,
    ...["INFO", "MSG.NEXT", "DELETE"].map((call) => `$JS.API.CONSUMER.${call}.${stream}.*`),
    ...(role.groups ? acknowledgements(stream) : []),
    ...(role.writes ? [subjects.command(workspace)] : []),
    ...(role.kind === "operator" ? overview(subjects) : []),
  ];
  return { publish, subscribe: [state] };
}

/** The second form, with a domain and an account's hash, is that of newer servers. */
function acknowledgements(stream: string): string[] {
  return [`$JS.ACK.${stream}.>`, `$JS.ACK.*.*.${stream}.>`];
}

/** Each of these shows the names of all workspaces, or of all consumers. */
function overview(subjects: Subjects): string[] {
  const leases = `KV_${subjects.leaseBucket}`;
  return [
    subjects.sourceStatus(),
    subjects.sourceReport(),
    "$JS.API.INFO",
    `$JS.API.STREAM.INFO.${subjects.stream}`,
    `$JS.API.CONSUMER.LIST.${subjects.stream}`,
    `$JS.API.STREAM.INFO.${leases}`,
    `$JS.API.STREAM.MSG.GET.${leases}`,
    ...serviceRequests(subjects),
  ];
}

function serviceRequests({ bus }: Subjects): string[] {
  return ["$SRV.*", `$SRV.*.${bus}`, `$SRV.*.${bus}.*`];
}

function busGrants(subjects: Subjects): Grants {
  const { bus, stream, leaseBucket } = subjects;
  const manage = (name: string): string[] => [
    ...["CREATE", "UPDATE", "INFO", "PURGE", "MSG.GET", "MSG.DELETE"].map((call) => `$JS.API.STREAM.${call}.${name}`),
    ...["CREATE", "INFO", "MSG.NEXT", "DELETE"].map((call) => `$JS.API.CONSUMER.${call}.${name}.>`),
    `$JS.API.CONSUMER.LIST.${name}`,
  ];
  return {
    publish: [
      `${bus}.>`,
      "_INBOX.>",
      `$KV.${leaseBucket}.>`,
      "$JS.API.INFO",
      ...manage(stream),
      ...manage(`KV_${leaseBucket}`),
      ...acknowledgements(stream),
    ],
    subscribe: [
      `${bus}.>`,
      ...serviceRequests(subjects),
      ...["PURGE", "DELETE", "RESTORE", "MSG.DELETE"].map((call) => `$JS.API.STREAM.${call}.${stream}`),
    ],
  };
}
