// A leaf node keeps JetStream's API to its own side, but passes the bus's subjects on. A bus on each side would have a
// lease and a leader each, and both streams would store both leaders' writes. These checks prevent that.
import { headers, NoRespondersError } from "@nats-io/transport-node";
import { UsageError } from "../../../api/errors.ts";
import { unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { serverDomain } from "../connection/nats-internals.ts";

/** How long to wait for more streams to answer. If nothing listens to the subject, the server says so at once. */
const ANSWER_MS = 500;

/** Runs before the bus creates its stream. Throws a UsageError if another JetStream has that stream. */
export async function checkNoStreamElsewhere(link: Link): Promise<void> {
  const { stream } = link.subjects;
  if ((await countStreams(link, 1)) === 0) return;
  // Another replica may have just created the stream here.
  if (await unless("no-stream", (await link.manager).streams.info(stream))) return;
  throw new UsageError(
    `the stream ${stream} is in another JetStream domain, across a leaf node: give that domain as --js-domain, ` +
      "or choose another name with --bus",
  );
}

/** Throws a UsageError if two JetStreams have the stream, as when each was made while a leaf node was cut off. */
export async function checkOneStream(link: Link): Promise<void> {
  // A leaf node that is in no cluster gives its own name as its cluster's.
  const { cluster, server_name: server } = link.connection.info ?? {};
  const hasDomains = link.jsDomain !== undefined || serverDomain(link.connection) !== undefined || cluster === server;
  if (!hasDomains || (await countStreams(link, 2)) < 2) return;
  const { stream, leaseBucket } = link.subjects;
  throw new UsageError(
    `two JetStream domains have a stream ${stream}, and each stores the other's writes: delete it and the bucket ` +
      `${leaseBucket} in one, and give the other as --js-domain`,
  );
}

/** Sends a write that no stream will store, since it expects the wrong name. Each stream that refuses it names itself. */
async function countStreams({ connection, subjects }: Link, enough: number): Promise<number> {
  const harmless = headers();
  harmless.set("Nats-Expected-Stream", "none");
  let count = 0;
  try {
    const replies = await connection.requestMany(subjects.epoch, "", { headers: harmless, maxWait: ANSWER_MS });
    for await (const reply of replies) {
      if (reply.string().includes(`"stream":"${subjects.stream}"`) && ++count === enough) break;
    }
  } catch (error) {
    if (!(error instanceof NoRespondersError)) throw error;
  }
  return count;
}
