import type { FastifyReply } from "fastify";
import { ClosedError, CommandError, messageOf } from "../../../api/errors.ts";
import { GATEWAY_LIMITS, type SignIn } from "../../../api/gateway.ts";
import { Glob } from "../../../api/workspaces.ts";
import { childController, every, RateLimit } from "../../../internal/async/index.ts";
import type { Logger, Metric, Telemetry } from "../../../internal/runtime/telemetry.ts";
import { Refusal } from "../http/refusal.ts";
import type { Access, Auth, Caller, Credential } from "./access.ts";

const OPEN: Metric = { name: "contractbus_gateway_open_requests", help: "Requests and streams that are open now." };
const LOGGED_REFUSALS = { burst: 20, perSecond: 1 };
/** One reason serves all requests, since making an error takes longer than a small request does. */
const ENDED = new ClosedError("the request has ended");

/** A request whose caller is known. */
export interface Admitted {
  readonly caller: Caller;
  /** Names the caller. */
  readonly log: Logger;
  /** Aborts when the response has ended. If the caller has lost a right, it aborts with the Refusal. */
  readonly signal: AbortSignal;
  /** Throws a Refusal unless the caller may. The right is checked again for as long as the request is open. */
  require(access: Access): Promise<void>;
  /** Throws a Refusal if the review fails. */
  may(access: Access): Promise<boolean>;
  /** Logs that the caller may not do this in that workspace, and gives the error to throw. */
  refusal(what: string, workspace: string | Glob): Refusal;
}

interface OpenRequest {
  readonly credential: Credential;
  readonly workspace: string | Glob | undefined;
  readonly required: Access[];
  readonly ending: AbortController;
  checkedAt: number;
}

/** The one way in for every route but the probes and the API's description. */
export class Admission {
  readonly #auth: Auth;
  readonly #maxStreams: number;
  readonly #log: Logger;
  readonly #open = new Set<OpenRequest>();
  readonly #countsByCaller = new Map<string, number>();
  readonly #loggedRefusals = new RateLimit(LOGGED_REFUSALS);

  /** Once `signal` aborts, it ends every open request. */
  constructor(auth: Auth, maxStreams: number, telemetry: Telemetry, signal: AbortSignal) {
    this.#auth = auth;
    this.#maxStreams = maxStreams;
    this.#log = telemetry.log;
    telemetry.gauge(OPEN, () => this.#open.size, signal);
    void every(GATEWAY_LIMITS.reviewMs / 10, () => this.#checkAgain(), { signal, waitFirst: true });
    signal.addEventListener("abort", () => {
      for (const { ending } of this.#open) ending.abort(ENDED);
    });
  }

  get signIn(): SignIn {
    return this.#auth.signIn;
  }

  /**
   * Finds out who calls, and then runs `handle`. The request counts against its caller's limit until both `handle` and
   * the response have ended. Throws a Refusal, which is the same whether or not the workspace exists.
   */
  async admit<Result>(
    reply: FastifyReply,
    workspace: string | Glob | undefined,
    handle: (request: Admitted) => Promise<Result>,
  ): Promise<Result> {
    const { headers, ip: address } = reply.request;
    const credential = { token: /^bearer +(\S+) *$/i.exec(headers.authorization ?? "")?.[1], address };
    const ending = childController();
    const closed = untilClosed(reply);
    void closed.then(() => ending.abort(ENDED));
    const caller = await this.#identify(credential, workspace);
    const open: OpenRequest = { credential, workspace, required: [], ending, checkedAt: performance.now() };
    const count = this.#countsByCaller.get(caller.name) ?? 0;
    if (count >= this.#maxStreams) {
      const message = `one caller may have ${this.#maxStreams} requests open; close some, or raise --max-streams`;
      throw this.#refused(caller.name, new Refusal("rate-limited", message));
    }
    this.#countsByCaller.set(caller.name, count + 1);
    this.#open.add(open);
    try {
      return await handle(this.#admitted(caller, open));
    } catch (error) {
      // Neither end is a failure, and a caller that has left reads no answer.
      throw error === ENDED ? new Refusal("unavailable", "the gateway is stopping") : error;
    } finally {
      void closed.then(() => this.#release(caller.name, open));
    }
  }

  #admitted(caller: Caller, { required, ending }: OpenRequest): Admitted {
    const log = this.#log;
    return {
      caller,
      signal: ending.signal,
      get log() {
        return log.child({ caller: caller.name });
      },
      may: (access) => this.#reviewed(caller.may(access)),
      refusal: (what, workspace) => this.#refused(caller.name, noRight(caller, what, workspace)),
      require: async (access) => {
        await this.#authorize(caller, access);
        required.push(access);
      },
    };
  }

  #release(name: string, open: OpenRequest): void {
    const count = (this.#countsByCaller.get(name) ?? 1) - 1;
    if (count > 0) this.#countsByCaller.set(name, count);
    else this.#countsByCaller.delete(name);
    this.#open.delete(open);
  }

  async #identify(credential: Credential, workspace: OpenRequest["workspace"]): Promise<Caller> {
    const caller = await this.#reviewed(this.#auth.authenticate(credential, workspace));
    if (!caller) {
      const problem = credential.token === undefined ? "no token was sent" : "the token is not accepted here";
      const message = `${problem}: send a valid one in the header "Authorization: Bearer …"`;
      throw this.#refused(`unknown at ${credential.address}`, new Refusal("forbidden", message, { status: 401 }));
    }
    if (workspace === undefined || caller.belongsTo(workspace)) return caller;
    throw this.#refused(caller.name, noRight(caller, "use", workspace));
  }

  async #authorize(caller: Caller, access: Access): Promise<void> {
    if (await this.#reviewed(caller.may(access))) return;
    const { verb, topic, subresource, workspace } = access;
    const what = `${verb} ${[topic, subresource].filter(Boolean).join("/")} in`;
    throw this.#refused(caller.name, noRight(caller, what, workspace));
  }

  /** A review that fails is a refusal. Its cause is for the operator alone. */
  async #reviewed<Verdict>(review: Promise<Verdict>): Promise<Verdict> {
    try {
      return await review;
    } catch (error) {
      if (error instanceof CommandError && error.code !== "unavailable") throw error;
      this.#log.debug({ cause: messageOf(error) }, "a review failed");
      throw new Refusal("unavailable", "the gateway cannot check this caller's rights now; its log says why");
    }
  }

  #refused(caller: string, refusal: Refusal): Refusal {
    if (this.#loggedRefusals.admits(caller)) this.#log.info({ caller, cause: refusal.message }, "refused a caller");
    return refusal;
  }

  #checkAgain(): void {
    const now = performance.now();
    for (const open of this.#open) {
      if (open.checkedAt > now - GATEWAY_LIMITS.reviewMs || open.ending.signal.aborted) continue;
      open.checkedAt = now;
      const check = async (): Promise<void> => {
        const caller = await this.#identify(open.credential, open.workspace);
        for (const access of open.required) await this.#authorize(caller, access);
      };
      check().catch((error: unknown) => open.ending.abort(Refusal.of(error)));
    }
  }
}

function noRight({ name }: Caller, what: string, workspace: string | Glob): Refusal {
  const where = JSON.stringify(workspace instanceof Glob ? workspace.pattern : workspace);
  return new Refusal("forbidden", `${JSON.stringify(name)} may not ${what} ${where}`);
}

function untilClosed({ raw: response, request }: FastifyReply): Promise<void> {
  const { socket } = request.raw;
  // The server's timeout would close an idle stream too. Only a caller that does not read is to be cut off.
  response.on("timeout", () => response.writableLength > 0 && response.destroy());
  return new Promise((resolve) => {
    const close = (): void => {
      socket.off("close", close);
      resolve();
    };
    response.once("close", close);
    if (socket.destroyed) close();
    // A response that waits behind another on its connection hears nothing when that closes.
    else if (!response.socket) socket.setMaxListeners(0).once("close", close);
  });
}
