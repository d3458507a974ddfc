import type { Msg } from "@nats-io/transport-node";
import type { z } from "zod";
import { firstProblem } from "../../api/check.ts";
import { ContractBusError, messageOf, orUndefined } from "../../api/errors.ts";
import { explainRequestSchema, forgetRequestSchema, type Refusal, reportRequestSchema } from "../../api/operations.ts";
import { MAX_MESSAGE_LENGTH } from "../../api/request-body.ts";
import { isRecordName, lastToken } from "../../api/subjects.ts";
import { TOPIC_NAME } from "../../api/topics.ts";
import { sharedRun } from "../../internal/async/index.ts";
import { forgetAsLeader } from "../../internal/nats/admin/forget.ts";
import { type Answerer, answerRequests } from "../../internal/nats/requests/answer.ts";
import { ownWorkspaceLanes, sourceLane } from "../../internal/nats/requests/lanes.ts";
import { ADMIN_REQUESTS } from "../../internal/nats/requests/limits.ts";
import { briefReportOf, reportOf } from "../../internal/nats/services/source-report.ts";
import { explanationOf } from "./explanation.ts";
import type { LeaderContext } from "./leader-context.ts";

export const MAX_BODY_BYTES = 256 * 1024;

/** Answers the requests of `status`, `explain` and `forget` about the source, while its lease is held. */
export function answerAdminRequests({ source, telemetry, signal, problems, nats }: LeaderContext): void {
  if (!nats) return;
  const { link, term } = nats;
  const { subjects } = link;
  const answer = (subject: string, laneOf: Answerer["laneOf"], bodyFor: (request: Msg) => Promise<object>): void =>
    answerRequests(link, subject, signal, {
      limits: ADMIN_REQUESTS,
      lease: term.lease,
      laneOf: (request) => (term.lease.isHeld() ? laneOf(request) : undefined),
      answer: async (request) => ({ body: await bodyFor(request).catch((error) => refusalOf(messageOf(error))) }),
      refusal: (cause) => ({ body: refusalOf(cause) }),
    });

  const freshReport = sharedRun(() => reportOf(term));
  answer(subjects.sourceReport(source.name), sourceLane(source.name), async (request) => {
    // Release 0.1.0 answers whatever the body is, so none is refused.
    const isBrief = orUndefined(() => bodyOf(request, reportRequestSchema))?.brief;
    const report = isBrief ? briefReportOf(term) : await freshReport();
    return {
      ...report,
      problems: { ...report.problems, ...term.served.problems, ...Object.fromEntries(problems) },
    };
  });

  answer(subjects.explain(), ownWorkspaceLanes(link, term.served), async (request) => {
    const [workspace = "", topic] = [subjects.addressee(request.subject), lastToken(request.subject)];
    if (!TOPIC_NAME.test(topic)) throw new ContractBusError("there is no such topic");
    const { name } = bodyOf(request, explainRequestSchema);
    if (!isRecordName(topic, name)) throw new ContractBusError("the request is wrong: name: Not an object's name");
    return explanationOf(term, subjects, { workspace, topic, name });
  });

  let isForgetting = false;
  answer(subjects.sourceForget(source.name), sourceLane(source.name), async (request) => {
    const wanted = bodyOf(request, forgetRequestSchema);
    if (isForgetting) throw new ContractBusError("another `forget` is under way: run this again once it has ended");
    isForgetting = true;
    const forgotten = await forgetAsLeader(term, wanted).finally(() => (isForgetting = false));
    if (!wanted.dryRun) telemetry.log.info(forgotten, "forgot records that are no longer served");
    return forgotten;
  });
}

function refusalOf(cause: string): Refusal {
  return { error: cause.slice(0, MAX_MESSAGE_LENGTH) };
}

function bodyOf<Body>(request: Msg, schema: z.ZodType<Body>): Body {
  if (request.data.length > MAX_BODY_BYTES) throw new ContractBusError(`a request may have ${MAX_BODY_BYTES} bytes`);
  const body = orUndefined(() => request.json());
  if (body === undefined) throw new ContractBusError("the request is not JSON");
  const result = schema.safeParse(body);
  if (!result.success) throw new ContractBusError(`the request is wrong: ${firstProblem(result.error)}`);
  return result.data;
}
