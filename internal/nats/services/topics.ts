import type { Msg } from "@nats-io/transport-node";
import type { ServedSource } from "../../runtime/served-source.ts";
import { topicsOf } from "../../runtime/topic-info.ts";
import type { Link } from "../connection/link.ts";
import type { Lease } from "../election/lease.ts";
import type { Term } from "../publish/term.ts";
import { type Answerer, answerRequests } from "../requests/answer.ts";
import { ownWorkspaceLanes, sourceLane } from "../requests/lanes.ts";
import { ADMIN_REQUESTS } from "../requests/limits.ts";

/**
 * Says which topics a source serves, for as long as the lease is held. Standbys tell by the source's subject whether its
 * leader is connected. `latest` gives the term that is under way, or was last.
 */
export function answerTopics(
  link: Link,
  served: ServedSource,
  lease: Lease,
  latest: () => Pick<Term, "status"> | undefined,
): void {
  const { subjects } = link;
  const serve = (
    subject: string,
    laneOf: Answerer["laneOf"],
    workspaceOf: (request: Msg) => string | undefined,
  ): void =>
    answerRequests(link, subject, lease.signal, {
      limits: ADMIN_REQUESTS,
      lease,
      laneOf: (request) => (lease.isHeld() ? laneOf(request) : undefined),
      answer(request) {
        const workspace = workspaceOf(request);
        return {
          body: { topics: topicsOf(served, (topic) => latest()?.status(topic, workspace).state ?? "starting") },
        };
      },
      refusal: (cause) => ({ body: { error: cause } }),
    });
  const { name } = served.source;
  serve(subjects.topics(), ownWorkspaceLanes(link, served), ({ subject }) => subjects.addressee(subject));
  serve(subjects.sourceTopics(name), sourceLane(name), () => undefined);
}
