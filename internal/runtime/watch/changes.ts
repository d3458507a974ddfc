// Writes changes as the JSON that the watch and a group's work send.

import { type Address, type Departure, goneData } from "../../../api/addresses.ts";
import { GONE_DIGEST, MOVED_DIGEST } from "../../../api/messages.ts";
import { traceMember } from "../../../api/traces.ts";
import {
  dataBytes,
  dataJson,
  digestOf,
  isLarge,
  type StateRecord,
  TRUNCATED_SUFFIX,
  truncatedData,
} from "../records.ts";

const SEPARATOR = ",\n";

/** All that is needed to say that a record has left a selection. */
export interface Gone extends Address {
  readonly gone: true;
  readonly key: string;
  readonly uid: string;
  readonly departure: Departure | undefined;
  readonly traceparent?: string | undefined;
}

export type Content = StateRecord | Gone;

type Sized = [json: string, bytes: number];

/**
 * The record's `data` with its key, its digest and one more field. It is truncated if it takes more than `largest` bytes.
 * A change that `isLive` has its trace context too, unless that alone would make it too large.
 * V8 joins text only when it is read, so a large record that the caller has no room for costs nothing.
 */
export function changeJson(
  content: Content,
  field: "version" | "ackId",
  value: string,
  largest: number,
  isLive: boolean,
): Sized {
  const { key } = content;
  const traceparent = isLive ? content.traceparent : undefined;
  if ("gone" in content) {
    const digest = typeof content.departure === "object" ? MOVED_DIGEST : GONE_DIGEST;
    return sized(
      JSON.stringify({
        ...goneData(content, content.uid, content.departure),
        key,
        [field]: value,
        digest,
        traceparent,
      }),
    );
  }
  const digest = digestOf(content);
  const stamp = `,"key":${JSON.stringify(key)},"${field}":${JSON.stringify(value)},"digest":"${digest}"${traceMember(traceparent)}`;
  const whole: Sized = isLarge(content)
    ? [dataJson(content, stamp), dataBytes(content) + sized(stamp)[1]]
    : sized(dataJson(content, stamp));
  if (whole[1] <= largest) return whole;
  if (whole[1] - traceMember(traceparent).length <= largest) return changeJson(content, field, value, largest, false);
  return sized(
    JSON.stringify({ ...truncatedData(content), key, [field]: value, digest: digest + TRUNCATED_SUFFIX, traceparent }),
  );
}

/** The head's fields are on the first line and each change on a line of its own, so that a reader can parse them one by one. */
export function linesJson(head: string, changes: readonly string[]): string {
  return changes.length === 0 ? `{${head},"changes":[\n]}` : `{${head},"changes":[\n${changes.join(SEPARATOR)}\n]}`;
}

function sized(json: string): Sized {
  return [json, Buffer.byteLength(json) + SEPARATOR.length];
}
