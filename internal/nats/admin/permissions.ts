// What each kind of NATS user needs, and no more. docs/security.md says what wider grants would give away.

import { createHash } from "node:crypto";
import { apiPrefixOf, encodeToken, type Subjects } from "../../../api/subjects.ts";
import { REMOVING_CALLS } from "../integrity/removals.ts";

export interface Tenant {
  readonly kind: "workspace";
  readonly workspace: string | readonly string[];
  readonly writes: boolean;
  readonly groups: boolean;
  /** The tenant asks the leader for everything, and has no right on JetStream. */
  readonly noStream?: boolean;
}

type Subscriber = Tenant | { readonly kind: "operator"; readonly writes: boolean; readonly groups: boolean };

export type Role = Subscriber | { readonly kind: "bus" };

/** In the form of a user's `permissions` in nats-server's configuration. */
export interface Permissions {
  readonly publish: { readonly allow: readonly string[] };
  readonly subscribe: { readonly allow: readonly string[] };
}

/** No role's prefix lies under another's. It is private because no other role may subscribe to it. */
export function inboxPrefixOf(subjects: Subjects, role: Role): string {
  const owner = role.kind === "workspace" ? tenantOf(workspacesOf(role)) : role.kind;
  return `_INBOX.${subjects.bus}.${owner}`;
}

function workspacesOf({ workspace }: Tenant): string[] {
  return [...new Set([workspace].flat())].sort();
}

/** A user of several workspaces must not share the inbox of a user of any one of them, or of another set. */
function tenantOf(workspaces: readonly string[]): string {
  const tokens = workspaces.map(encodeToken).join(".");
  if (workspaces.length === 1) return `workspace.${tokens}`;
  return `workspaces.${createHash("sha256").update(tokens).digest("hex").slice(0, 32)}`;
}

export function permissionsOf(subjects: Subjects, role: Role, inboxPrefix: string, jsDomain?: string): Permissions {
  const { publish, subscribe } = role.kind === "bus" ? busGrants(subjects) : subscriberGrants(subjects, role);
  return {
    publish: { allow: [...publish, ...(jsDomain === undefined ? [] : inDomain(publish, jsDomain))] },
    subscribe: { allow: [`${inboxPrefix}.>`, ...subscribe] },
  };
}

/** A leaf node checks a request's subject with the domain in it, and the domain's own servers check it without. */
function inDomain(subjects: readonly string[], jsDomain: string): string[] {
  return subjects.flatMap((subject) => {
    const [, call] = /^(?:\$JS\.API\.|(?=\$KV\.))(.+)/.exec(subject) ?? [];
    return call === undefined ? [] : `${apiPrefixOf(jsDomain)}.${call}`;
  });
}

export interface Grants {
  readonly publish: readonly string[];
  readonly subscribe: readonly string[];
}

function subscriberGrants(subjects: Subjects, role: Subscriber): Grants {
  const ofLeader = leaderGrants(subjects, role);
  if (role.kind === "workspace" && role.noStream) return ofLeader;
  const ofStream = streamGrants(subjects, role);
  return {
    publish: [...ofLeader.publish, ...ofStream.publish, ...(role.kind === "operator" ? overview(subjects, role) : [])],
    subscribe: [...ofLeader.subscribe, ...ofStream.subscribe],
  };
}

/** In a filter, undefined stands for every workspace. */
function scopeOf(role: Subscriber): (string | undefined)[] {
  return role.kind === "workspace" ? workspacesOf(role) : [undefined];
}

/** What a subscriber asks of a leader, and hears from `forget`. Each of these subjects names the workspace. */
export function leaderGrants(subjects: Subjects, role: Subscriber): Grants {
  return {
    publish: scopeOf(role).flatMap((name) => [
      subjects.watch(name),
      subjects.status(name),
      subjects.explain(name),
      subjects.groups(name),
      subjects.topics(name),
      ...(role.groups ? [subjects.work(name)] : []),
      ...(role.writes ? [subjects.command(name)] : []),
    ]),
    subscribe: scopeOf(role).map((name) => subjects.forgotten(name)),
  };
}

function streamGrants({ bus, stream, allState }: Subjects, role: Subscriber): Grants {
  const states = scopeOf(role).map((name) => (name === undefined ? allState : `${bus}.state.${encodeToken(name)}.>`));
  const publish = [
    // The server holds the filter of a new consumer to the one in this subject. The other three go by name alone.
    ...states.map((state) => `$JS.API.CONSUMER.CREATE.${stream}.*.${state}`),
    ...["INFO", "MSG.NEXT", "DELETE"].map((call) => `$JS.API.CONSUMER.${call}.${stream}.*`),
    // Only a member that reads the stream itself acknowledges. One that asks the leader does not.
    ...(role.groups ? acknowledgements(stream) : []),
  ];
  return { publish, subscribe: states };
}

/** The second form, with a domain and an account's hash, is that of newer servers. */
function acknowledgements(stream: string): string[] {
  return [`$JS.ACK.${stream}.>`, `$JS.ACK.*.*.${stream}.>`];
}

/** Each of these shows the names of all workspaces, or of all consumers. */
function overview(subjects: Subjects, { groups }: Subscriber): string[] {
  const leases = `KV_${subjects.leaseBucket}`;
  return [
    subjects.sourceWatch(),
    subjects.sourceStatus(),
    subjects.sourceReport(),
    subjects.sourceGroups(),
    subjects.sourceTopics(),
    ...(groups ? [subjects.sourceWork()] : []),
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
      // NATS puts a subject under this in place of the inbox of a requester in another account.
      "_R_.>",
      `$KV.${leaseBucket}.>`,
      "$JS.API.INFO",
      ...manage(stream),
      ...manage(`KV_${leaseBucket}`),
      // The first is for the strongest repair, and the others are for `doctor`.
      `$JS.API.STREAM.DELETE.${stream}`,
      ...["CREATE", "DELETE"].map((call) => `$JS.API.STREAM.${call}.${subjects.trialStream}`),
      ...acknowledgements(stream),
    ],
    subscribe: [
      `${bus}.>`,
      ...serviceRequests(subjects),
      ...REMOVING_CALLS.map((call) => `$JS.API.STREAM.${call}.${stream}`),
    ],
  };
}
