import { type Address, goneData } from "../../../api/addresses.ts";
import { GONE_DIGEST, MESSAGE_HEADERS, MOVED_DIGEST, messageType, sourceUri } from "../../../api/messages.ts";
import { encodeToken } from "../../../api/subjects.ts";
import { traceMember } from "../../../api/traces.ts";
import {
  dataBytes,
  dataJson,
  digestOf,
  isLarge,
  type StateRecord,
  TRUNCATED_SUFFIX,
  truncatedData,
} from "../../runtime/records.ts";
import type { OutgoingMessage } from "./writer.ts";

/** Room for what varies between messages: the digest twice, the UID, the id and the expected sequence. */
const VARYING_BYTES = 256;

/** Says who writes. Every message carries it. */
interface Stamp {
  readonly source: string;
  readonly cluster: string;
  readonly term: number;
}

/** A message's `data`, before it is known whether it needs writing. */
export interface Content {
  readonly topic: string;
  readonly uid: string;
  readonly gone: boolean;
  readonly digest: string;
  /** The size of the data. That of a truncated record counts as 0. */
  readonly bytes: number;
  readonly traceparent?: string | undefined;
  /** A large record's text is made only when it is sent. */
  readonly data: string | (() => string);
}

export function isTruncatedDigest(digest: string | undefined): boolean {
  return digest?.endsWith(TRUNCATED_SUFFIX) ?? false;
}

/** Writes one term's messages. They are joined from text, since records are already JSON. */
export class Encoder {
  readonly #term: number;
  readonly #fixedAttributes: string;
  readonly #fixedHeaders: string;
  readonly #maxDataBytes: number;
  #count = 0;
  #clock = { ms: 0, text: "" };

  constructor({ source, cluster, term }: Stamp, maxMessageBytes: number) {
    this.#term = term;
    this.#fixedAttributes = `"source":"${sourceUri(source)}","datacontenttype":"application/json","term":"${term}"`;
    this.#fixedHeaders =
      "Content-Type: application/cloudevents+json\r\n" +
      `${MESSAGE_HEADERS.source}: ${encodeToken(source)}\r\n${MESSAGE_HEADERS.cluster}: ${cluster.replace(/[^ -~]/g, "?")}\r\n`;
    const empty = this.message({ topic: "contracts", uid: "", gone: false, digest: "", bytes: 0, data: "" });
    this.#maxDataBytes = maxMessageBytes - empty.headers.length - empty.bodyBytes - VARYING_BYTES;
  }

  changed(record: StateRecord): Content {
    const { topic, uid, traceparent } = record;
    const made = isLarge(record) ? undefined : dataJson(record);
    const digest = digestOf(record, made);
    const bytes = made === undefined ? dataBytes(record) : Buffer.byteLength(made);
    if (bytes <= this.#maxDataBytes) {
      // A context must not decide whether the record is truncated, since that shows in the digest.
      const fitting = bytes + traceMember(traceparent).length <= this.#maxDataBytes ? traceparent : undefined;
      return { topic, uid, gone: false, digest, bytes, traceparent: fitting, data: made ?? (() => dataJson(record)) };
    }
    const data = (): string => JSON.stringify(truncatedData(record));
    return { topic, uid, gone: false, digest: digest + TRUNCATED_SUFFIX, bytes: 0, traceparent, data };
  }

  gone(address: Address, uid: string, movedToCategory?: string, traceparent?: string): Content {
    const digest = movedToCategory === undefined ? GONE_DIGEST : MOVED_DIGEST;
    const departure = movedToCategory === undefined ? undefined : { movedToCategory };
    const data = JSON.stringify(goneData(address, uid, departure));
    return { topic: address.topic, uid, gone: true, digest, bytes: Buffer.byteLength(data), traceparent, data };
  }

  /** All of a message but its data is ASCII, so its length is its size. */
  message({ topic, uid, gone, digest, bytes, traceparent, data }: Content): OutgoingMessage {
    const opening =
      `{"specversion":"1.0","type":"${messageType(topic, gone)}","id":"${this.#term}-${++this.#count}",` +
      `"time":"${this.#now()}",${this.#fixedAttributes},"digest":"${digest}"${traceMember(traceparent)},"data":`;
    const text = typeof data === "string" ? data : data();
    return {
      headers: `${this.#fixedHeaders}${MESSAGE_HEADERS.uid}: ${encodeToken(uid)}\r\n${MESSAGE_HEADERS.digest}: ${digest}\r\n`,
      body: [opening, text, "}"],
      bodyBytes: opening.length + (typeof data === "string" ? bytes : Buffer.byteLength(text)) + 1,
    };
  }

  #now(): string {
    const ms = Date.now();
    if (ms !== this.#clock.ms) this.#clock = { ms, text: new Date(ms).toISOString() };
    return this.#clock.text;
  }
}
