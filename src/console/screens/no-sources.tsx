import { STALE_ADVICE } from "../../../api/status.ts";
import type { Stale } from "../data/freshness.ts";
import { useSession } from "../data/session.ts";
import { Shown } from "../frame.tsx";
import { Unknown } from "../parts/notices.tsx";

/** For an operator's view while the gateway names no source. A bus that has lost its leases has none either. */
export function NoSources({ title }: { title: string }) {
  const { caller, outage } = useSession();
  const detail = caller.sources ? STALE_ADVICE.unanswered : "the gateway cannot reach NATS";
  const freshness: Stale = outage ?? { type: "stale", reason: "unanswered", detail };
  return (
    <>
      <Shown title={title} freshness={freshness} />
      <Unknown what="The list of sources" freshness={freshness} />
    </>
  );
}
