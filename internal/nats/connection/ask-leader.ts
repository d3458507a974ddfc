import { RequestError, TimeoutError } from "@nats-io/transport-node";
import type { z } from "zod";
import { firstProblem } from "../../../api/check.ts";
import { ContractBusError } from "../../../api/errors.ts";
import { refusalSchema, type SourceReport, sourceReportSchema } from "../../../api/operations.ts";
import { type Link, permissionViolation } from "./link.ts";

const TIMEOUT_MS = 3_000;

/** Undefined if no leader answers in time. Throws if the leader refuses, or NATS forbids the asking. */
export async function askLeader<Reply>(
  { connection }: Link,
  subject: string,
  schema: z.ZodType<Reply>,
  { body = {}, timeoutMs = TIMEOUT_MS }: { body?: object; timeoutMs?: number } = {},
): Promise<Reply | undefined> {
  let reply: unknown;
  try {
    reply = (await connection.request(subject, JSON.stringify(body), { timeout: timeoutMs })).json();
  } catch (error) {
    const isSilence = error instanceof TimeoutError || (error instanceof RequestError && error.isNoResponders());
    if (isSilence && !permissionViolation(error)) return undefined;
    throw error;
  }
  const refusal = refusalSchema.safeParse(reply).data;
  if (refusal) throw new ContractBusError(refusal.error);
  const result = schema.safeParse(reply);
  if (result.success) return result.data;
  throw new ContractBusError(
    `cannot read the bus's answer (${firstProblem(result.error)}): use the version that it runs`,
  );
}

/** Undefined if the source has no leader. Throws if a replica answers that JetStream lets nobody lead. */
export function askReport(link: Link, source: string): Promise<SourceReport | undefined> {
  return askLeader(link, link.subjects.sourceReport(source), sourceReportSchema);
}
