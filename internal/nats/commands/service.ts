import { createRequire } from "node:module";
import { headers, Match, type Msg } from "@nats-io/transport-node";
import PQueue from "p-queue";
import {
  COMMAND_LIMITS,
  type Command,
  type CommandReply,
  decodeCommand,
  errorReply,
  isVerb,
  VERBS,
  type Verb,
} from "../../../api/commands.ts";
import { CommandError, type CommandErrorCode, messageOf } from "../../../api/errors.ts";
import { identityOf } from "../../../api/kubernetes.ts";
import type { ContractEvent } from "../../../api/resources.ts";
import { lastToken } from "../../../api/subjects.ts";
import { TRACE_HEADER, validTraceparent } from "../../../api/traces.ts";
import { claimCovers } from "../../../api/workspaces.ts";
import { RateLimit, sharedRun } from "../../async/index.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import type { Metric, Telemetry } from "../../runtime/telemetry.ts";
import type { Link } from "../connection/link.ts";
import { headersOf } from "../connection/messages.ts";
import { LeaseBucket, type LeaseRecord } from "../election/lease-bucket.ts";
import { type Answer, answerAndDrain, answerRequests } from "../requests/answer.ts";
import { workspaceLane } from "../requests/lanes.ts";
import { ADMIN_REQUESTS, WRITE_REQUESTS } from "../requests/limits.ts";
import type { Pausable } from "../requests/request-queue.ts";
import { askLeaders } from "../subscribe/status-feed.ts";
import { ServiceProtocol } from "./service-protocol.ts";
import { WriteTakers } from "./write-takers.ts";

const COMMANDS: Metric = { name: "contractbus_commands_total", help: "Write requests answered, by verb and result." };

/** This keeps a busy workspace from taking the API server, and the connections to it, from the others. */
export const WRITES_PER_WORKSPACE = 16;
const LEASES_TTL_MS = 5_000;
/** So much of the server's payload limit is kept for the headers of a reply. */
const HEADER_BYTES = 256;

/** NATS tools expect a number in a service's error header. */
const ERROR_NUMBERS: Readonly<Record<CommandErrorCode, number>> = {
  invalid: 400,
  forbidden: 403,
  "not-found": 404,
  "already-exists": 409,
  conflict: 409,
  "too-large": 413,
  "rate-limited": 429,
  unavailable: 503,
};

export interface CommandSettings {
  readonly served: Pick<ServedSource, "source" | "states">;
  readonly allowWrites: boolean;
  /** Rejects with a CommandError. */
  write(workspace: string, command: Command, deadline: AbortSignal): Promise<ContractEvent | undefined>;
  readonly lease: Pausable;
  /** True also while the lease is paused. */
  isLeading(): boolean;
  readonly telemetry: Telemetry;
  readonly signal: AbortSignal;
}

/** Answers the write requests for one source's workspaces, until `signal` aborts. Resolves after the last answer. */
export function answerCommands(link: Link, settings: CommandSettings): Promise<void> {
  return new CommandService(link, settings).listen();
}

class CommandService {
  readonly #link: Link;
  readonly #settings: CommandSettings;
  readonly #protocol: ServiceProtocol;
  readonly #rate = new RateLimit(COMMAND_LIMITS);
  readonly #logRate = new RateLimit({ burst: 1, perSecond: 1 / 60 });
  readonly #queues = new Map<string, PQueue>();
  readonly #takers: WriteTakers;
  readonly #readLeases: () => Promise<LeaseRecord[]>;
  #leases = { records: [] as readonly LeaseRecord[], readAt: Number.NEGATIVE_INFINITY };

  constructor(link: Link, settings: CommandSettings) {
    const { subjects } = link;
    const source = settings.served.source.name;
    const bucket = new LeaseBucket(link);
    this.#link = link;
    this.#settings = settings;
    this.#takers = new WriteTakers(link, source, settings.signal);
    this.#readLeases = sharedRun(() => bucket.list());
    this.#protocol = new ServiceProtocol({
      name: subjects.bus,
      version: createRequire(import.meta.url)("contractbus/package.json").version,
      description: "Writes ContractEvents for subscribers.",
      metadata: { source },
      endpoints: Object.fromEntries(VERBS.map((verb) => [verb, subjects.command(undefined, verb)])),
    });
  }

  listen(): Promise<void> {
    const { served, signal, allowWrites, lease, isLeading } = this.#settings;
    const { subjects } = this.#link;
    const lane = `discovery of ${served.source.name}`;
    for (const [subject, body] of allowWrites ? this.#protocol.answers() : []) {
      const discovery = { limits: ADMIN_REQUESTS, laneOf: () => lane, answer: () => ({ body: body() }) };
      answerRequests(this.#link, subject, signal, discovery);
    }
    const workspaceOf = ({ subject }: Msg): string => subjects.addressee(subject) ?? "";
    return answerAndDrain(this.#link, subjects.allCommands, signal, {
      limits: WRITE_REQUESTS,
      lease,
      laneOf: (request) => (isLeading() ? workspaceLane(served, workspaceOf(request)) : undefined),
      answer: (request, _lane, arrivedAt) => this.#answer(request, arrivedAt),
      refusal: (cause, request) =>
        served.source.owns(workspaceOf(request)) ? this.#refusal("rate-limited", cause) : undefined,
    });
  }

  /** Every source's leader sees every request. A request that is for another leader, or for our successor, gets no answer. */
  async #answer(request: Msg, arrivedAt: number): Promise<Answer | undefined> {
    const { subject, data } = request;
    const { served, telemetry } = this.#settings;
    const workspace = this.#link.subjects.addressee(subject);
    if (workspace === undefined) return this.#refusal("invalid", "the subject's workspace is not an encoded name");
    if (!served.source.owns(workspace)) return this.#answerForOthers(workspace);
    const verb = lastToken(subject);
    if (!isVerb(verb) || subject !== this.#link.subjects.command(workspace, verb)) {
      return this.#refusal("invalid", `a command's subject ends in events.<${VERBS.join("|")}>`);
    }

    const startedAt = performance.now();
    const traceparent = validTraceparent(headersOf(request)?.get(TRACE_HEADER, Match.IgnoreCase));
    const reply = await this.#carryOut(workspace, verb, data, traceparent, arrivedAt).then(
      (event): CommandReply => ({ event }),
      (error) => errorReply(this.#noted(error, workspace)),
    );
    this.#protocol.count(verb, performance.now() - startedAt, reply.error?.code);
    telemetry.counter(COMMANDS, { verb, result: reply.error?.code ?? "ok" })();
    return this.#answerOf(reply);
  }

  async #carryOut(
    workspace: string,
    verb: Verb,
    payload: Uint8Array,
    traceparent: string | undefined,
    arrivedAt: number,
  ): Promise<ContractEvent | undefined> {
    const { allowWrites, write, lease, isLeading } = this.#settings;
    const { burst, perSecond, deadlineMs } = COMMAND_LIMITS;
    if (!allowWrites) throw new CommandError("forbidden", "writes are off; start the bus with --allow-writes");
    if ((this.#queues.get(workspace)?.size ?? 0) >= burst || !this.#rate.admits(workspace)) {
      throw new CommandError(
        "rate-limited",
        `a workspace may send ${burst} writes at once, then ${perSecond} a second`,
      );
    }
    const leftMs = Math.ceil(arrivedAt + deadlineMs - performance.now());
    if (leftMs <= 0) throw new CommandError("unavailable", "the leader was held up for too long; try again");
    const deadline = AbortSignal.timeout(leftMs);
    return this.#queueOf(workspace).add(async () => {
      await lease.resumed();
      if (lease.isPaused() || !isLeading())
        throw new CommandError("unavailable", "the bus is stopping or changing its leader; try again");
      // A command waits as bytes, which are counted. Parsed, it could take many times as much memory.
      return write(workspace, decodeCommand(verb, payload, traceparent), deadline);
    });
  }

  #queueOf(workspace: string): PQueue {
    let queue = this.#queues.get(workspace);
    if (!queue) {
      queue = new PQueue({ concurrency: WRITES_PER_WORKSPACE });
      queue.once("idle", () => this.#queues.delete(workspace));
      this.#queues.set(workspace, queue);
    }
    return queue;
  }

  /** Refuses a write to another source's workspace if nobody else will answer it. */
  async #answerForOthers(workspace: string): Promise<Answer | undefined> {
    const owner = await this.#claimantOf(workspace);
    if (owner !== undefined) {
      if (!(await this.#takers.isLeaderless(owner))) return undefined;
      return this.#refusal(
        "unavailable",
        "that workspace's source has no leader; check that `contractbus serve` runs for it",
      );
    }
    if (await this.#goesById(workspace)) return undefined;
    return this.#refusal("unavailable", "no source of this bus has that workspace; check its name");
  }

  /** Undefined always comes from a fresh read, so that a write to a source that has just started is not refused. */
  async #claimantOf(workspace: string): Promise<string | undefined> {
    const find = (): string | undefined =>
      this.#leases.records.find(({ claim }) => claimCovers(claim, workspace))?.source;
    if (performance.now() - this.#leases.readAt >= LEASES_TTL_MS || find() === undefined) {
      this.#leases = { records: await this.#readLeases(), readAt: performance.now() };
    }
    return find();
  }

  /** A kcp also owns the workspaces that go by an id, which its claim cannot show. */
  async #goesById(workspace: string): Promise<boolean> {
    const own = this.#settings.served.source.name;
    if (!this.#leases.records.some(({ source, claim }) => source !== own && claim.kind === "kcp")) return false;
    const verdict = (await askLeaders(this.#link, { workspace, topic: "events" })).get(undefined);
    return verdict?.term !== undefined;
  }

  /** Logs a cause that the operator has to mend and the requester is not shown, at most once a minute for each code. */
  #noted(thrown: unknown, workspace: string): CommandError {
    const error =
      thrown instanceof CommandError ? thrown : new CommandError("unavailable", "the bus failed", { cause: thrown });
    const isOurs = error.cause !== undefined && (error.code === "forbidden" || error.code === "unavailable");
    if (isOurs && this.#logRate.admits(error.code)) {
      this.#settings.telemetry.log.warn({ workspace, cause: messageOf(error.cause) }, "a write failed");
    }
    return error;
  }

  #refusal(code: CommandErrorCode, message: string): Answer {
    return this.#answerOf({ error: { code, message } });
  }

  /** An event too large for a reply is cut down to its identity. */
  #answerOf({ event, error }: CommandReply): Answer {
    const room = this.#link.maxPayload - HEADER_BYTES;
    const fits = Buffer.byteLength(JSON.stringify({ event, error })) <= room;
    const fitted = (whole: ContractEvent | undefined): unknown => (whole && !fits ? identityOf(whole) : whole);
    if (!error) return { body: { event: fitted(event) } };
    const marked = headers();
    marked.set("Nats-Service-Error", error.code);
    marked.set("Nats-Service-Error-Code", String(ERROR_NUMBERS[error.code]));
    return { body: { error: { ...error, event: fitted(error.event) } }, headers: marked };
  }
}
