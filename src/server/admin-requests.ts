import type { Msg } from "@nats-io/transport-node";
import type { z } from "zod";
import { firstProblem } from "../../api/check.ts";
import { ContractBusError, messageOf, orUndefined } from "../../api/errors.ts";
import { explainRequestSchema, forgetRequestSchema, type Refusal } from "../../api/operations.ts";
import { lastToken } from "../../api/subjects.ts";
import { isTopicName } from "../../api/topics.ts";
import { forgetAsLeader } from "../../internal/nats/admin/forget.ts";
import { answerRequests } from "../../internal/nats/connection/requests.ts";
import { reportOf } from "../../internal/nats/services/source-report.ts";
import { explanationOf } from "./explanation.ts";
import type { LeaderContext } from "./leader-context.ts";

/** Answers the requests of `status`, `explain` and `forget` about the source, while its lease is held. */
export function answerAdminRequests({ source, telemetry, signal, problems, nats }: LeaderContext): void {
  if (!nats) return;
  const { link, term } = nats;
  const { subjects } = link;
  const answer = (subject: string, bodyFor: (request: Msg) => Promise<object | undefined>): void =>
    answerRequests(link, subject, signal, async (request) => {
      if (!term.holdsLease()) return undefined;
      const body = await bodyFor(request).catch((error: unknown): Refusal => ({ error: messageOf(error) }));
      return body && { body };
    });

  answer(subjects.sourceReport(source.name), async () => {
    const report = await reportOf(term);
    return {
      ...report,
      problems: { ...report.problems, ...term.served.quota?.problems, ...Object.fromEntries(problems) },
    };
  });

  answer(subjects.explain(), async (request) => {
    const workspace = subjects.addressee(request.subject);
    if (workspace === undefined || !source.owns(workspace)) return undefined;
    const topic = lastToken(request.subject);
    if (!isTopicName(topic)) throw new ContractBusError("there is no such topic");
    return explanationOf(term, subjects, { workspace, topic, ...bodyOf(request, explainRequestSchema) });
  });

  answer(subjects.sourceForget(source.name), async (request) => {
    const wanted = bodyOf(request, forgetRequestSchema);
    const forgotten = await forgetAsLeader(term, wanted);
    if (!wanted.dryRun) telemetry.log.info(forgotten, "forgot records that are no longer served");
    return forgotten;
  });
}

function bodyOf<Body>(request: Msg, schema: z.ZodType<Body>): Body {
  const body = orUndefined(() => request.json());
  if (body === undefined) throw new ContractBusError("the request is not JSON");
  const result = schema.safeParse(body);
  if (!result.success) throw new ContractBusError(`the request is wrong: ${firstProblem(result.error)}`);
  return result.data;
}
