// Sends one flood on a stock NATS client, and counts what comes back.
import assert from "node:assert/strict";
import { createInbox, headers, type Msg, type MsgHdrs, type NatsConnection } from "@nats-io/transport-node";
import type { PageHead } from "../../../api/watch.ts";
import { pause, settledWithin } from "../../../internal/async/index.ts";
import { decodeCursor } from "../../../internal/runtime/work/tokens.ts";
import { offer } from "../../bench/child.ts";
import { connectAs, type Login } from "../broker.ts";
import { FLOODS, type Message, WORK } from "../floods.ts";

const TICK_MS = 10;
/** A flooder that has fallen behind makes up for at most so much time in one go, which bounds its buffer. */
const CATCH_UP_SECONDS = 0.1;
const LAST_REPLIES_MS = 500;

/** The first that matches the start of a reply names its kind. */
const KINDS = Object.entries({
  groups: /^\{"groups"/,
  topics: /^\{"topics"/,
  page: /^\{"cursor"/,
  status: /^\{"synced"/,
  scope: /^\{"unserved"/,
  explanation: /^\{"state"/,
  report: /^\{"leader"/,
  forgotten: /^\{"(records|workspaces)"/,
  event: /^\{"event"/,
  service: /^\{"type":"io\.nats\.micro/,
  jetstream: /^\{"type":"io\.nats\.jetstream/,
  stored: /^\{"stream"/,
  refusal: /^\{"error":"/,
  empty: /^\{\}$/,
  "no responders": /^$/,
});

function kindOf({ data }: Msg): string {
  const start = Buffer.from(data.subarray(0, 128)).toString();
  if (decodeCursor(/^\{"cursor":"([^"]*)"/.exec(start)?.[1] ?? "")) return "work";
  return /^\{"error":\{"code":"([^"]+)"/.exec(start)?.[1] ?? KINDS.find(([, form]) => form.test(start))?.[0] ?? "other";
}

/** Text is encoded once, since a flood sends the same large bodies many times. */
const encoded = new Map<string, Buffer>();

function payloadOf({ body = "" }: Message): Buffer | string {
  if (typeof body !== "string") return JSON.stringify(body);
  if (!encoded.has(body)) encoded.set(body, Buffer.from(body));
  return encoded.get(body) ?? "";
}

function headersOf(message: Message): MsgHdrs | undefined {
  if (!message.headers) return undefined;
  const all = headers();
  for (const [name, value] of Object.entries(message.headers)) all.set(name, value);
  return all;
}

/** Gives a member's cursor, once it names the group's generation. */
async function join(connection: NatsConnection, group: string): Promise<string> {
  let cursor: string | undefined;
  while (!cursor || !decodeCursor(cursor)?.generation) {
    const body = JSON.stringify({ group, cursor, concurrency: 0, waitMs: TICK_MS });
    ({ cursor } = (await connection.request(WORK, body, { timeout: 5_000 })).json<PageHead>());
    assert(cursor, `could not join the group ${group}`);
  }
  return cursor;
}

const calls = {
  async flood(login: Login, name: string, seconds: number) {
    const flood = FLOODS[name];
    assert(flood, `there is no flood called ${name}`);
    const { messages, perSecond, cursorFrom, joins } = flood;
    const connection = await connectAs(login);
    const first =
      cursorFrom && (await connection.request(cursorFrom.subject, payloadOf(cursorFrom), { timeout: 5_000 }));
    const cursor = joins ? await join(connection, joins) : first?.json<PageHead>().cursor;

    const replies: Record<string, number> = {};
    const inbox = createInbox();
    connection.subscribe(`${inbox}.*`, {
      callback(error, reply) {
        const kind = error ? "error" : kindOf(reply);
        replies[kind] = (replies[kind] ?? 0) + 1;
      },
    });

    let sent = 0;
    const start = performance.now();
    for (let elapsed = 0; elapsed < seconds; elapsed = (performance.now() - start) / 1_000) {
      const due = Math.min(elapsed * perSecond, sent + perSecond * CATCH_UP_SECONDS);
      for (; sent < due; sent++) {
        const message = messages[sent % messages.length]?.(Math.floor(sent / messages.length), cursor) as Message;
        const reply = flood.replies.length > 0 ? `${inbox}.${sent}` : undefined;
        connection.publish(message.subject, payloadOf(message), { reply, headers: headersOf(message) });
      }
      await Promise.all([settledWithin(1_000, connection.flush()), pause(TICK_MS)]);
    }
    await pause(LAST_REPLIES_MS);
    return { sent, replies };
  },
};
export type NatsFlooderCalls = typeof calls;
offer(calls);
