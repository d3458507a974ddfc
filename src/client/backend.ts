import type { Command } from "../../api/commands.ts";
import type { ContractEvent } from "../../api/resources.ts";
import type { Feed, Selector } from "../../internal/runtime/feed.ts";
import type { Observer, OpenSubscription, SubscriptionOptions } from "../../internal/runtime/subscription.ts";
import type { Logger } from "../../internal/runtime/telemetry.ts";

/** All that differs between a workspace in this process and one over NATS. */
export interface Backend {
  readonly feed: Feed;
  /** Resolves with the event as written, or with nothing after a delete. Rejects with a CommandError. */
  command(workspace: string, command: Command): Promise<ContractEvent | undefined>;
  joinGroup(group: string, selector: Selector, observer: Observer, options: SubscriptionOptions): OpenSubscription;
  readonly log: Logger;
}
