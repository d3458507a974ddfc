import type { Status } from "../../api/status.ts";
import type { Change, TopicName, TopicType } from "../../api/topics.ts";
import type { Observer, OpenSubscription } from "../runtime/subscription.ts";
import { derive } from "./derive.ts";

export type WatchItem<Topic extends TopicType = TopicName> =
  { readonly type: "change"; readonly change: Change<Topic> } | Status;

/** Up to this many statuses wait for a stalled reader. Beyond that, only each source's latest status is kept. */
const MAX_WAITING = 1_000;

/**
 * Turns a subscription into an iterator. The observer returns only once its change is taken, so all other changes
 * wait, and coalesce, in the subscription's queue.
 */
export function watchItems(
  open: (observer: Observer, onStatus: (status: Status) => void) => OpenSubscription,
): AsyncIterableIterator<WatchItem> {
  let waiting: { item: WatchItem; taken?: () => void }[] = [];
  const readers: ((result: IteratorResult<WatchItem>) => void)[] = [];

  const offer = (item: WatchItem): Promise<void> | undefined => {
    const reader = readers.shift();
    if (!reader) return new Promise((taken) => waiting.push({ item, taken }));
    reader({ done: false, value: item });
    return undefined;
  };
  const subscription = open(
    (change) => offer({ type: "change", change }),
    (status) => {
      if (waiting.length >= MAX_WAITING) {
        waiting = waiting.filter(({ item }) => item.type === "change" || item.source !== status.source);
      }
      void offer(status);
    },
  );
  subscription.signal.addEventListener("abort", () => {
    for (const { taken } of waiting.splice(0)) taken?.();
    for (const reader of readers.splice(0)) reader({ done: true, value: undefined });
  });

  const next = (): Promise<IteratorResult<WatchItem>> => {
    if (subscription.signal.aborted) return Promise.resolve({ done: true, value: undefined });
    const first = waiting.shift();
    if (!first) return new Promise((reader) => readers.push(reader));
    first.taken?.();
    return Promise.resolve({ done: false, value: first.item });
  };
  return derive({ next }, () => subscription.close());
}
