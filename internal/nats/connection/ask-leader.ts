import { RequestError, TimeoutError } from "@nats-io/transport-node";
import type { z } from "zod";
import { type SourceReport, sourceReportSchema } from "../../../api/operations.ts";
import { ANSWER_TIMEOUT_MS, readAnswer } from "../../remote/questions.ts";
import { type Link, permissionViolation } from "./link.ts";

/** Undefined if no leader answers in time. Throws if the leader refuses, or NATS forbids the asking. */
export async function askLeader<Reply>(
  { connection }: Link,
  subject: string,
  schema: z.ZodType<Reply>,
  { body = {}, timeoutMs = ANSWER_TIMEOUT_MS }: { body?: object; timeoutMs?: number } = {},
): Promise<Reply | undefined> {
  try {
    return readAnswer(await connection.request(subject, JSON.stringify(body), { timeout: timeoutMs }), schema);
  } catch (error) {
    const isSilence = error instanceof TimeoutError || (error instanceof RequestError && error.isNoResponders());
    if (isSilence && !permissionViolation(error)) return undefined;
    throw error;
  }
}

/** Undefined if the source has no leader. Throws if a replica answers that JetStream lets nobody lead. */
export function askReport(link: Link, source: string): Promise<SourceReport | undefined> {
  return askLeader(link, link.subjects.sourceReport(source), sourceReportSchema);
}
