import type { Link } from "../connection/link.ts";
import type { Audit } from "../integrity/audit.ts";
import { answerRequests } from "../requests/answer.ts";
import { WRITTEN_REQUESTS } from "../requests/limits.ts";

/** Tells other leaders which sequences this process wrote, for as long as the audit lasts. */
export function answerWritten(link: Link, { otherWriters, signal }: Pick<Audit, "otherWriters" | "signal">): void {
  answerRequests(link, link.subjects.written, signal, {
    limits: WRITTEN_REQUESTS,
    laneOf: () => "other leaders",
    async answer({ data }) {
      const body = await otherWriters.answer(data);
      return body && !signal.aborted ? { body } : undefined;
    },
  });
}
