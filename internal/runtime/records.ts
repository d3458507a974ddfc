import { hash } from "node:crypto";
import type { Address } from "../../api/addresses.ts";
import type { Whole } from "../../api/changes.ts";
import { type Data, TOPIC_FORMATS } from "../../api/topics.ts";
import type { RecordContent } from "./projection.ts";

/** Ends the digest of a truncated record. The rest still covers the whole, so that subscribers hear of each change to it. */
export const TRUNCATED_SUFFIX = ".truncated";

export interface StateRecord extends RecordContent, Address {
  readonly key: string;
  /** Remembered by `digestOf`. */
  digest: string | undefined;
  /** Given by the watch, if this process led the source when the record last changed. Otherwise 0. */
  version: bigint;
}

export function isSameContent(a: RecordContent, b: RecordContent): boolean {
  if (a.uid !== b.uid || a.category !== b.category) return false;
  for (const field in a.fields) if (a.fields[field] !== b.fields[field]) return false;
  return true;
}

/** The record as the JSON of a message's `data`. `more` is further members, each after a comma. */
export function dataJson({ workspace, name, uid, fields }: StateRecord, more = ""): string {
  let json = `{"workspace":${JSON.stringify(workspace)},"name":"${name}","uid":${JSON.stringify(uid)},"gone":false`;
  for (const field in fields) json += `,"${field}":${fields[field]}`;
  return `${json}${more}}`;
}

/** The record whose `data` this is. */
export function contentOf(data: Data, category: string | undefined): RecordContent {
  const { workspace: _, gone: __, name, uid, ...rest } = data;
  const fields = Object.fromEntries(Object.entries(rest).map(([field, value]) => [field, JSON.stringify(value)]));
  return { category, name, uid, fields };
}

/** A caller that has the bytes of `dataJson` gives them, so that they are not made twice. */
export function digestOf(record: StateRecord, data?: Uint8Array): string {
  record.digest ??= hash("sha256", data ?? dataJson(record), "base64url").slice(0, 22);
  return record.digest;
}

/** What is sent in place of a record that is too large. */
export function truncatedData(record: StateRecord): object {
  const whole: Whole<Data> = JSON.parse(dataJson(record));
  return { ...whole, truncated: true, ...TOPIC_FORMATS[record.topic].truncate(whole) };
}
