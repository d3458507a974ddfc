import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { CommandError } from "../../../../api/errors.ts";
import { GATEWAY_API, type SignIn } from "../../../../api/gateway.ts";
import { type Claim, claimsOverlap, type Glob } from "../../../../api/workspaces.ts";
import { type Rate, RateLimit } from "../../../../internal/async/index.ts";
import type { Telemetry } from "../../../../internal/runtime/telemetry.ts";
import { openServers, type SourceServer } from "../../../server/sources.ts";
import type { BusOptions } from "../../../settings/options.ts";
import type { Access, Auth, Caller, Credential } from "../access.ts";
import { type Place, placeOf } from "./place.ts";
import { ReviewQueue } from "./queue.ts";
import { type Attributes, Reviews, type User } from "./reviews.ts";
import { Verdicts } from "./verdicts.ts";

const RBAC_GROUP = GATEWAY_API.group;

/** For each caller, and for the new tokens of each address. It lets a caller keep its streams open, each with a review of its own. */
export const REVIEW_RATE: Rate = { burst: 2_500, perSecond: 250 };
/** For each address. Past this, its new tokens are not reviewed. */
export const UNKNOWN_TOKEN_RATE: Rate = { burst: 100, perSecond: 10 };
const REMEMBERED_TOKENS = { max: 50_000, ttl: 60 * 60_000 };

/** kcp allows this to exactly those who may enter the workspace. */
const ENTRY: Attributes = { nonResourceAttributes: { verb: "get", path: "/api" } };

interface Reviewer {
  readonly claim: Claim;
  readonly reviews: Reviews;
  readonly queue: ReviewQueue;
}

/** Lets the RBAC of a workspace's own cluster or kcp workspace decide. Throws a UsageError if the sources cannot work. */
export function kubernetesAuth(options: BusOptions, audience: string | undefined, telemetry: Telemetry): Auth {
  return new KubernetesAuth(openServers(options, telemetry), audience);
}

class KubernetesAuth implements Auth {
  readonly signIn: SignIn;
  readonly #reviewers: readonly Reviewer[];
  /** The cluster that every token is from, if there is no other. */
  readonly #onlyCluster: string | undefined;
  readonly #audience: string | undefined;
  readonly #callers = new Verdicts<Caller | undefined>();
  readonly #accesses = new Verdicts<boolean>();
  readonly #reviewRate = new RateLimit(REVIEW_RATE);
  readonly #unknownTokenRate = new RateLimit(UNKNOWN_TOKEN_RATE);
  /** The caller of each token that was accepted lately. It is spared its address's limits, which a proxy makes it share. */
  readonly #accepted = new LRUCache<string, string>(REMEMBERED_TOKENS);

  constructor(servers: readonly SourceServer[], audience: string | undefined) {
    this.#reviewers = servers.map((server) => ({
      claim: server.claim,
      reviews: new Reviews(server),
      queue: new ReviewQueue(),
    }));
    this.#audience = audience;
    // Beside a kcp the token could be kcp's, and no cluster may be shown the token of another.
    const [only, other] = servers;
    this.#onlyCluster = only?.claim.kind === "kubernetes" && !other ? only.claim.name : undefined;
    this.signIn = { auth: "kubernetes", needsCluster: this.#onlyCluster === undefined };
  }

  async authenticate(
    { token, address }: Credential,
    workspace: string | Glob | undefined,
  ): Promise<Caller | undefined> {
    if (!token) return undefined;
    const asked = workspace ?? this.#onlyCluster;
    if (asked === undefined) {
      throw new CommandError("invalid", "add ?cluster=NAME, to say which cluster or kcp workspace the token is from");
    }
    for (const reviewer of this.#reviewers) {
      const place = placeOf(reviewer.claim, asked);
      if (!place) continue;
      const key = hashOf([place.cluster, token]);
      return await this.#callers.get(key, () => this.#identify(reviewer, place, { token, address, key }));
    }
    // An unknown cluster counts as an unknown token does, so that the limit does not tell them apart.
    const [cluster] = (typeof asked === "string" ? asked : asked.pattern).split("/");
    return await this.#callers.get(hashOf([{ unknown: cluster }, token]), () =>
      this.#countingUnknown(address, async () => undefined),
    );
  }

  close(): void {
    for (const { reviews } of this.#reviewers) reviews.close();
  }

  async #identify(
    reviewer: Reviewer,
    place: Place,
    { token, address, key }: { token: string; address: string; key: string },
  ): Promise<Caller | undefined> {
    const review = () => this.#userOf(reviewer.reviews, place, token);
    const name = this.#accepted.get(key);
    if (name === undefined) this.#refuseAfterUnknown(address);
    const user = await (name === undefined
      ? this.#inTurn(reviewer, `address ${address}`, () => this.#countingUnknown(address, review))
      : this.#inTurn(reviewer, `caller ${name}`, review));
    const caller = user && this.#callerOf(reviewer, place.cluster, user, key);
    // Setting undefined deletes the entry.
    this.#accepted.set(key, caller?.name);
    return caller;
  }

  /** kcp knows its users in every workspace. One who may not enter counts as unknown, and so learns nothing of what exists. */
  async #userOf(reviews: Reviews, place: Place, token: string): Promise<User | undefined> {
    const user = await reviews.userOf(place, token, this.#audience);
    return user && (place.path === undefined || (await reviews.allows(place, user, ENTRY))) ? user : undefined;
  }

  #callerOf(reviewer: Reviewer, cluster: string, user: User, tokenKey: string): Caller {
    const name = `${cluster}/${user.username}`;
    const identity = hashOf([tokenKey, user]);
    const ownPlace = (workspace: string | Glob) => {
      const place = placeOf(reviewer.claim, workspace);
      return place?.cluster === cluster ? place : undefined;
    };
    const may = async ({ workspace, verb, topic, name: record, subresource }: Access): Promise<boolean> => {
      const place = ownPlace(workspace);
      if (!place) return false;
      const { namespace } = place;
      const resourceAttributes = { group: RBAC_GROUP, resource: topic, verb, namespace, name: record, subresource };
      return await this.#accesses.get(hashOf([identity, resourceAttributes]), () =>
        this.#inTurn(reviewer, `caller ${name}`, () => reviewer.reviews.allows(place, user, { resourceAttributes })),
      );
    };
    const belongsTo = (workspace: string | Glob): boolean => ownPlace(workspace) !== undefined;
    return { name, belongsTo, reaches: (claim) => claimsOverlap(claim, reviewer.claim), may };
  }

  async #inTurn<Verdict>({ queue }: Reviewer, lane: string, review: () => Promise<Verdict>): Promise<Verdict> {
    if (this.#reviewRate.admits(lane)) return await queue.run(lane, review);
    throw new CommandError("rate-limited", "these requests need too many access reviews; try again in a few seconds");
  }

  async #countingUnknown<Found>(address: string, review: () => Promise<Found | undefined>): Promise<Found | undefined> {
    this.#refuseAfterUnknown(address);
    const found = await review();
    if (found === undefined) this.#unknownTokenRate.reserve(address);
    return found;
  }

  #refuseAfterUnknown(address: string): void {
    if (this.#unknownTokenRate.reserve(address, Number.NEGATIVE_INFINITY) <= 0) return;
    throw new CommandError(
      "rate-limited",
      "too many unknown tokens came from this address; try again in a few seconds",
    );
  }
}

function hashOf(parts: readonly unknown[]): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("base64");
}
