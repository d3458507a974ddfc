import type { ConsumerInfo } from "@nats-io/jetstream";
import { MAX_TIMER_MS, settledWithin, Wakeup } from "../../async/index.ts";
import type { Link } from "../connection/link.ts";
import type { Delivery } from "../stream/delivery.ts";
import { pullBatch } from "../stream/pull.ts";
import type { GroupConsumer } from "./consumer.ts";

/** A consumer with a backlog has the free slots to itself for this long. Another member may have taken the backlog. */
const ANSWER_MS = 100;

interface Backlog {
  info: ConsumerInfo;
  pending: number;
  /** Deliveries for which the member had no slot. The server does not count these as pending. */
  givenBack: number;
}

interface PullHandlers {
  /** Resolves once every delivery so far has been taken in. */
  intake(): Promise<void>;
  freeSlots(): number;
  receive(delivery: Delivery, consumer: GroupConsumer): void;
  succeeded(): void;
}

/**
 * Fills a member's free slots from its group's consumers. Those with a backlog take turns. Each of the others is asked
 * for one message, so more may arrive at once than there are slots, and the member gives those back.
 */
export class Puller {
  /** Fire it when a slot has become free. */
  readonly wakeup = new Wakeup();
  readonly #link: Link;
  /** In the order of their turns. */
  readonly #backlogs = new Map<GroupConsumer, Backlog>();

  constructor(link: Link) {
    this.#link = link;
  }

  /** The messages that wait for a member, as far as is known. */
  get waiting(): number {
    return [...this.#backlogs.values()].reduce((sum, { pending, givenBack }) => sum + pending + givenBack, 0);
  }

  follow(consumers: ReadonlyMap<GroupConsumer, ConsumerInfo>): void {
    for (const consumer of this.#backlogs.keys()) if (!consumers.has(consumer)) this.#backlogs.delete(consumer);
    for (const [consumer, info] of consumers) {
      const backlog = this.#backlogs.get(consumer) ?? { givenBack: 0 };
      this.#backlogs.set(consumer, Object.assign(backlog, { info, pending: info.num_pending }));
    }
    this.wakeup.fire();
  }

  giveBack(delivery: Delivery, consumer: GroupConsumer): void {
    delivery.nak();
    const backlog = this.#backlogs.get(consumer);
    if (backlog) backlog.givenBack++;
  }

  /** Pulls until `signal` aborts. Rejects, and sends no further request, once a pull has failed. */
  async run({ intake, freeSlots, receive, succeeded }: PullHandlers, signal: AbortSignal): Promise<void> {
    const open = new Set<GroupConsumer>();
    const failures: unknown[] = [];
    const pull = async (consumer: GroupConsumer, backlog: Backlog, wanted: number): Promise<void> => {
      let received = 0;
      const count = (delivery: Delivery): void => {
        received++;
        backlog.pending = delivery.pending;
        if (backlog.givenBack > 0) backlog.givenBack--;
        receive(delivery, consumer);
      };
      open.add(consumer);
      try {
        await pullBatch(this.#link, backlog.info, wanted, count, signal);
        if (received === 0 && !signal.aborted) Object.assign(backlog, { pending: 0, givenBack: 0 });
        if (failures.length === 0) succeeded();
      } catch (error) {
        failures.push(error);
      }
      open.delete(consumer);
      this.wakeup.fire();
    };

    while (true) {
      await intake();
      if (failures.length > 0) throw failures[0];
      if (signal.aborted) return;
      const free = freeSlots();
      const isAlone = this.#backlogs.size === 1;
      let next: [GroupConsumer, Backlog] | undefined;
      for (const [consumer, backlog] of free > 0 ? this.#backlogs : []) {
        if (open.has(consumer)) continue;
        if (isAlone || backlog.pending + backlog.givenBack === 0) void pull(consumer, backlog, isAlone ? free : 1);
        else next ??= [consumer, backlog];
      }
      if (!next) {
        await this.wakeup.wait(MAX_TIMER_MS, signal);
        continue;
      }
      const [consumer, backlog] = next;
      this.#backlogs.delete(consumer);
      this.#backlogs.set(consumer, backlog);
      await settledWithin(ANSWER_MS, pull(consumer, backlog, Math.min(free, backlog.pending + backlog.givenBack)));
    }
  }
}
