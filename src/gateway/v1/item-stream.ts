// `?watch=true`: the items of the library's `watch()`, as lines of JSON or as server-sent events.

import type { FastifyReply } from "fastify";
import { StaleError } from "../../../api/errors.ts";
import type { Status } from "../../../api/status.ts";
import { traceMember } from "../../../api/traces.ts";
import { Outlet } from "../http/outlet.ts";
import { Refusal } from "../http/refusal.ts";
import { type Changes, type Encoding, Follower } from "../mirror/follower.ts";
import type { Mirror } from "../mirror/mirror.ts";
import type { Selection } from "../mirror/selection.ts";
import { type Entry, traceOf, type View } from "../mirror/view.ts";

const RESET = '{"type":"reset"}';
const SYNCED = '{"type":"synced"}';

interface Format {
  readonly contentType: string;
  readonly heartbeat: string;
  /** `id` is what the caller may resume from once it has the item. An empty id withdraws the last. */
  item(json: string, id?: string): string;
  readonly changes: Encoding;
}

function format(contentType: string, heartbeat: string, item: Format["item"]): Format {
  const changes = ({ entries, checkpoint, scope }: Changes): string =>
    entries
      .map((entry) =>
        item(changeItem(entry, traceOf(entry)), idOf(entry === entries.at(-1) ? checkpoint : entry.version, scope)),
      )
      .join("");
  return { contentType, heartbeat, item, changes };
}

const LINES = format("application/x-ndjson", "\n", (json) => `${json}\n`);
const EVENTS = format("text/event-stream", ":\n\n", (json, id) =>
  id === undefined ? `data: ${json}\n\n` : `id: ${id}\ndata: ${json}\n\n`,
);

function changeItem({ record, gone }: Entry, traceparent?: string): string {
  const json = gone ?? record.json;
  return `{"type":"change","change":${traceparent ? `${json.slice(0, -1)}${traceMember(traceparent)}}` : json}}`;
}

/** The scope keeps an id from resuming a stream of other records. */
function idOf(position: bigint, scope: number): string {
  return `${position}.${scope}`;
}

function positionOf(id: unknown, view: View): bigint | undefined {
  const [, position, scope] = /^(\d{1,19})\.(\d+)$/.exec(String(id)) ?? [];
  return position && Number(scope) === view.scope ? view.resume(BigInt(position)) : undefined;
}

/** The stream stays open while the state is stale, and says so, since a browser gives up on any status but 200. */
export async function streamItems(
  reply: FastifyReply,
  mirror: Mirror,
  selection: Selection,
  signal: AbortSignal,
): Promise<void> {
  const { accept = "", "last-event-id": lastId } = reply.request.headers;
  const open = (): Promise<View | Status> =>
    mirror.open(selection, signal).catch((error: unknown) => {
      if (!(error instanceof StaleError)) throw error;
      return mirror.status.type === "stale" ? mirror.status : { type: "stale", reason: error.reason };
    });
  let opened = await open();
  const chosen = accept.includes(EVENTS.contentType) ? EVENTS : LINES;
  const stream = new ItemStream(new Outlet(reply, chosen.contentType, signal), chosen, lastId);
  try {
    for (;;) {
      if ("type" in opened) {
        await Promise.all([mirror.retryable(signal), stream.tell(opened)]);
      } else {
        await stream.follow(opened);
        await stream.tell(mirror.status);
      }
      signal.throwIfAborted();
      opened = await open();
    }
  } catch (error) {
    stream.end(Refusal.of(error));
    if (!signal.aborted && !Refusal.of(error)) throw error;
  }
}

class ItemStream {
  readonly #outlet: Outlet;
  readonly #format: Format;
  #lastId: unknown;
  #follower: Follower | undefined;
  #toldStatus = "";

  constructor(outlet: Outlet, format: Format, lastId: unknown) {
    this.#outlet = outlet;
    this.#format = format;
    this.#lastId = lastId;
    outlet.flushHeaders();
  }

  /** Goes on from where the caller is, or with a replay if the view cannot. */
  async follow(view: View): Promise<void> {
    const { item, changes, heartbeat } = this.#format;
    const kept = this.#follower?.view === view ? this.#follower : undefined;
    const position = kept ? undefined : positionOf(this.#lastId, view);
    const follower = kept ?? new Follower(view, this.#outlet, position);
    const synced = (): string => {
      const isNews = this.#toldStatus !== SYNCED;
      this.#toldStatus = SYNCED;
      return isNews ? item(SYNCED, idOf(follower.checkpoint(), view.scope)) : "";
    };
    [this.#follower, this.#lastId] = [undefined, undefined];
    if (!kept && position === undefined) {
      this.#toldStatus = "";
      await this.#outlet.write(item(RESET, ""));
      if (!(await follower.replay((entries) => entries.map((entry) => item(changeItem(entry))).join("")))) return;
      if (view.state !== "stale") await this.#outlet.write(synced());
    }
    const end = await follower.follow({
      encoding: changes,
      caughtUp: synced,
      idle: () => heartbeat,
    });
    if (end === "stale") this.#follower = follower;
  }

  /** Tells a stale status once. Telling it again keeps the connection alive. */
  async tell(status: Status): Promise<void> {
    if (status.type === "synced") return;
    const [before, json] = [this.#toldStatus, JSON.stringify(status)];
    this.#toldStatus = json;
    await this.#outlet.write(json === before ? this.#format.heartbeat : this.#format.item(json));
  }

  end(refusal: Refusal | undefined): void {
    const reason = refusal?.code === "forbidden" ? "forbidden" : "unanswered";
    const status: Status = { type: "stale", reason, detail: refusal?.message ?? "the gateway is stopping" };
    this.#outlet.end(this.#format.item(JSON.stringify(status)));
  }
}
