import { z } from "zod";
import type { TopicFormat } from "./changes.ts";
import { decodeToken, encodeToken } from "./subjects.ts";
import type { AnyData } from "./topics.ts";
import { traceparentSchema } from "./traces.ts";

/** What a leader needs in order to compare the stream with the cluster, without reading any body. */
export const MESSAGE_HEADERS = {
  source: "Contractbus-Source",
  cluster: "Contractbus-Cluster",
  uid: "Contractbus-Uid",
  digest: "Contractbus-Digest",
} as const;

/** The digests of a deleted record and of a record that moved to another category. Any other digest is a hash of `data`. */
export const GONE_DIGEST = "gone";
export const MOVED_DIGEST = "moved";

export function isGoneDigest(digest: string): boolean {
  return digest === GONE_DIGEST || digest === MOVED_DIGEST;
}

export function messageType(topic: string, gone: boolean): string {
  return `contractbus.${topic}.${gone ? "gone" : "changed"}.v1`;
}

const SOURCE_PREFIX = "/contractbus/sources/";

export function sourceUri(source: string): string {
  return SOURCE_PREFIX + encodeToken(source);
}

export function sourceOfUri(uri: string): string | undefined {
  return decodeToken(uri.slice(SOURCE_PREFIX.length));
}

const envelope = {
  specversion: z.literal("1.0"),
  id: z.string().describe("Unique to this write."),
  source: z.string().describe(`${SOURCE_PREFIX}, then the source's name as a subject token.`),
  time: z.string().describe("When the bus wrote the message."),
  datacontenttype: z.literal("application/json"),
  term: z.string().describe("The term of the leader that wrote it, in decimal."),
  digest: z.string().describe("Equal digests on one subject mean equal data."),
  traceparent: traceparentSchema,
};

/** A CloudEvents 1.0 document in structured JSON. */
export type Message = z.infer<z.ZodObject<typeof envelope>> & { type: string; data: AnyData };

/** `type` holds the topic's name, so whoever knows the topic checks it with `messageType`. */
export function messageSchema(
  { schema }: TopicFormat<AnyData>,
  type: z.ZodType<string, string> = z.string(),
): z.ZodType<Message, Message> {
  return z.object({ ...envelope, type, data: schema });
}
