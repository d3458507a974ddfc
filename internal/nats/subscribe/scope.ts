// The stream can hold records that no leader serves, because they await `forget` or another program stored them.
// Nobody keeps such records up to date, so they are not passed on.

import { isWorkspaceName } from "../../../api/subjects.ts";
import { sharedRun } from "../../async/index.ts";
import { askScope, type LeaderStatus } from "../../remote/questions.ts";
import type { Entry, Selector } from "../../runtime/feed.ts";
import type { Link } from "../connection/link.ts";
import { NatsTransport } from "./nats-transport.ts";

/** Which workspaces one source serves, as far as one subscription has learnt that from the source's leader. */
export class Scope {
  readonly #link: Link;
  readonly #selector: Selector;
  /** Undefined for a subscription to one workspace, since its status says whether the workspace is served. */
  readonly #source: string | undefined;
  readonly #answers = new Map<string, boolean>();
  readonly #wanted = new Set<string>();
  readonly #askWanted = sharedRun(() => this.#askNow());
  #hasLeader = true;
  #term: number | undefined;

  constructor(link: Link, selector: Selector, source: string | undefined) {
    this.#link = link;
    this.#selector = selector;
    this.#source = source;
  }

  /** `leader` is undefined for a source that the bus no longer lists. */
  hear(leader: LeaderStatus | undefined): void {
    this.#hasLeader = leader?.term !== undefined;
    if (!leader || !this.#hasLeader) return;
    const { workspace } = this.#selector;
    if (typeof workspace === "string") this.#answers.set(workspace, leader.synced || leader.reason !== "not-served");
    // A new leader may have been started with a narrower scope.
    else if (leader.term !== this.#term)
      for (const [name, isServed] of this.#answers) if (isServed) this.#answers.delete(name);
    this.#term = leader.term;
  }

  /** With no leader to ask, a workspace counts as served, so that a new subscriber gets the last stored state. */
  serves(workspace: string): boolean {
    return this.#answers.get(workspace) ?? !this.#hasLeader;
  }

  /** Like `serves`, but asks the leader before it says no. */
  async check(workspace: string): Promise<boolean> {
    if (!this.serves(workspace)) await this.ask([workspace]).catch(() => {});
    return this.serves(workspace);
  }

  /** Rejects if the leader does not answer. */
  async ask(workspaces: Iterable<string>): Promise<void> {
    // The source's name comes from a message. If it were too long for a subject, the server would drop the connection.
    if (!this.#hasLeader || this.#source === undefined || !isWorkspaceName(this.#source)) return;
    for (const workspace of workspaces) this.#wanted.add(workspace);
    await this.#askWanted();
  }

  async #askNow(): Promise<void> {
    const wanted = [...this.#wanted];
    this.#wanted.clear();
    const { unserved } = await askScope(new NatsTransport(this.#link), this.#selector, this.#source, wanted);
    for (const workspace of wanted) this.#answers.set(workspace, !unserved.has(workspace));
  }
}

/** Holds each record of a source back until its workspace is known to be served. */
export class ScopeFilter {
  readonly #scope: Scope;
  readonly #pass: (entry: Entry) => void;
  /** By workspace and key. */
  readonly #held = new Map<string, Map<string, Entry>>();
  /** The workspaces of which the subscriber has been given a record. Their gone entries always pass, even if unserved. */
  readonly #passed = new Set<string>();

  constructor(scope: Scope, pass: (entry: Entry) => void) {
    this.#scope = scope;
    this.#pass = pass;
  }

  put(entry: Entry): void {
    const { workspace, key, gone } = entry;
    const held = this.#held.get(workspace);
    if (gone) {
      if (held?.delete(key) && held.size === 0) this.#held.delete(workspace);
      if (this.#passed.has(workspace)) this.#pass(entry);
    } else if (held) {
      held.set(key, entry);
    } else if (this.#scope.serves(workspace)) {
      this.#passed.add(workspace);
      this.#pass(entry);
    } else {
      this.#held.set(workspace, new Map([[key, entry]]));
      // If this fails, the subscription's next poll asks again.
      this.review([workspace]).catch(() => {});
    }
  }

  /** Asks about the workspaces that are held back, and passes on those that are served. */
  async review(workspaces = [...this.#held.keys()]): Promise<void> {
    if (workspaces.length > 0) await this.#scope.ask(workspaces);
    for (const workspace of workspaces.filter((name) => this.#scope.serves(name))) {
      const held = this.#held.get(workspace);
      this.#held.delete(workspace);
      for (const entry of held?.values() ?? []) this.put(entry);
    }
  }
}
