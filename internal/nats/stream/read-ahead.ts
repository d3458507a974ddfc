import type { ConsumerInfo } from "@nats-io/jetstream";
import { type Msg, nanos } from "@nats-io/transport-node";
import type { Link } from "../connection/link.ts";
import { listen, onDenied } from "../connection/requests.ts";
import { Delivery, PULL_EXPIRED, pullRefusal, pullSubject } from "./delivery.ts";

const PULL_EXPIRES_MS = 20_000;
const PULL_GRACE_MS = 2_000;
/** After a passing refusal, such as that of a consumer whose node is changing. */
const RETRY_MS = 500;
const MIN_PULL_BYTES = 4 * 2 ** 20;
/** A connection's readers share this many messages in flight, since the server cuts off one that it has 64 MB for. */
const MESSAGES = { shared: 4_096, atLeast: 100, atMost: 2_048 };

const readers = new WeakMap<Link, number>();

/**
 * Pulls from a consumer until `signal` aborts, one large request after another. The client's own `consume` will bound
 * messages or bytes but not both: given bytes, it fetches 100 messages a round trip, in requests too small for a large one.
 * `refused` is told of a refusal that asking again cannot mend.
 */
export function readAhead(
  link: Link,
  { name, config }: ConsumerInfo,
  receive: (delivery: Delivery) => void,
  refused: (refusal: Error) => void,
  signal: AbortSignal,
): void {
  if (signal.aborted) return;
  const { connection } = link;
  const subject = pullSubject(link, name);
  const maxBatch = Math.min(MESSAGES.atMost, config.max_batch || MESSAGES.atMost);
  const inbox = link.newInbox();
  const bytes = Math.max(MIN_PULL_BYTES, 2 * (connection.info?.max_payload ?? 0));
  let pulls = 0;
  let left = { messages: 0, bytes: 0 };
  let timer: NodeJS.Timeout | undefined;

  const pullIn = (ms: number): void => {
    clearTimeout(timer);
    timer = setTimeout(pull, ms);
  };
  const pull = (): void => {
    if (signal.aborted || !link.connected || connection.isClosed()) return;
    const share = Math.floor(MESSAGES.shared / (readers.get(link) ?? 1));
    left = { messages: Math.min(Math.max(share, MESSAGES.atLeast), maxBatch), bytes };
    const request = JSON.stringify({ batch: left.messages, max_bytes: bytes, expires: nanos(PULL_EXPIRES_MS) });
    const reply = `${inbox}.${++pulls}`;
    connection.publish(subject, request, { reply });
    pullIn(PULL_EXPIRES_MS + PULL_GRACE_MS);
  };

  // A request that is used up exactly may end in silence. Any other ends with a status, which has no reply subject.
  const heard = (message: Msg): void => {
    if (message.reply) {
      left.bytes -= sizeOf(message);
      if (--left.messages === 0 || left.bytes <= 0) pull();
      receive(new Delivery(message));
    } else if (message.subject === `${inbox}.${pulls}`) {
      const refusal = pullRefusal(message);
      if (refusal) refused(refusal);
      else if (message.headers?.code === PULL_EXPIRED || left.bytes < bytes) pull();
      else pullIn(RETRY_MS);
    }
  };
  listen(link, `${inbox}.*`, signal, heard, refused);
  onDenied(link, subject, signal, refused);
  readers.set(link, (readers.get(link) ?? 0) + 1);
  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    readers.set(link, (readers.get(link) ?? 1) - 1);
  });
  pull();
}

/** As the server counts it. The client's messages have this method, though its interface leaves it out. */
function sizeOf(message: Msg): number {
  return (message as Msg & { size(): number }).size();
}
