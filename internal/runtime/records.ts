import { hash } from "node:crypto";
import { type Address, keyOf } from "../../api/addresses.ts";
import type { Whole } from "../../api/changes.ts";
import { type AnyData, formatOf } from "../../api/topics.ts";
import type { RecordContent } from "./projection.ts";
import { isSameJson, lazy, parsed } from "./shared-json.ts";

/** A longer field enters the record's digest by its own hash, so that a joined object is hashed once for all its records. */
const LARGE_FIELD_LENGTH = 64 * 1024;
/** The length tells the two ways of making a digest apart. */
const DIGEST_LENGTH = { ofWholeText: 22, ofLargeRecord: 24 };

/** Ends the digest of a truncated record. The rest still covers the whole, so that subscribers hear of each change to it. */
export const TRUNCATED_SUFFIX = ".truncated";

export class StateRecord implements RecordContent, Address {
  readonly workspace: string;
  readonly topic: string;
  readonly category?: string;
  readonly name: string;
  readonly uid: string;
  readonly fields: RecordContent["fields"];
  /** Remembered by `digestOf`. */
  digest: string | undefined;
  /** Given by the watch, if this process led the source when the record last changed. Otherwise 0. */
  version = 0n;
  #key: string | undefined;

  constructor(workspace: string, topic: string, { category, name, uid, fields }: RecordContent) {
    this.workspace = workspace;
    this.topic = topic;
    this.category = category;
    this.name = name;
    this.uid = uid;
    this.fields = fields;
  }

  /** The record keeps it, so that all subscribers share one string. A caller that soon drops it can use `keyOf`. */
  get key(): string {
    this.#key ??= keyOf(this);
    return this.#key;
  }

  /** The context of the change that made this state. */
  get traceparent(): string | undefined {
    return undefined;
  }
}

/** A class of its own, so that a record without a context has no field for one. */
export class TracedRecord extends StateRecord {
  readonly #traceparent: string;

  constructor(workspace: string, topic: string, content: RecordContent, traceparent: string) {
    super(workspace, topic, content);
    this.#traceparent = traceparent;
  }

  override get traceparent(): string {
    return this.#traceparent;
  }
}

/** What a record's `data` is made of. */
type RecordData = RecordContent & Pick<Address, "workspace">;

export function isSameContent(a: RecordContent, b: RecordContent): boolean {
  if (a.uid !== b.uid || a.category !== b.category) return false;
  for (const field in a.fields) if (!isSameJson(a.fields[field], b.fields[field])) return false;
  return true;
}

/** The record as the JSON of a message's `data`. `more` is further members, each after a comma. */
export function dataJson({ workspace, name, uid, fields }: RecordData, more = ""): string {
  let json = `{"workspace":${JSON.stringify(workspace)},"name":${JSON.stringify(name)},"uid":${JSON.stringify(uid)},"gone":false`;
  for (const field in fields) json += `,"${field}":${fields[field]}`;
  return `${json}${more}}`;
}

/** The record whose `data` this is. */
export function contentOf(data: AnyData, category: string | undefined): RecordContent {
  const { workspace: _, gone: __, name, uid, ...rest } = data;
  const fields = Object.fromEntries(Object.entries(rest).map(([field, value]) => [field, JSON.stringify(value)]));
  return { category, name, uid, fields };
}

/** The size of `dataJson` in UTF-8, without making it. */
export function dataBytes(record: RecordData): number {
  let bytes = Buffer.byteLength(dataJson({ ...record, fields: {} }));
  for (const [field, json] of Object.entries(record.fields)) bytes += `,"${field}":`.length + lazy(json).bytes;
  return bytes;
}

/** The text of a large record should be made only when it is sent. */
export function isLarge({ fields }: RecordContent): boolean {
  for (const field in fields) if ((fields[field]?.length ?? 0) > LARGE_FIELD_LENGTH) return true;
  return false;
}

/** A caller that has the record's `dataJson` gives it, so that it is not made twice. */
export function digestOf(record: StateRecord, data?: string): string {
  record.digest ??= isLarge(record) ? digestOfLarge(record) : digestOfText(data ?? dataJson(record));
  return record.digest;
}

/** Release 0.1.0 hashed a large record's whole text. Knowing such a digest saves writing the record again at an upgrade. */
export function isWholeTextDigestOf(record: StateRecord, digest: string): boolean {
  return isLarge(record) && digest.length === DIGEST_LENGTH.ofWholeText && digest === digestOfText(dataJson(record));
}

function digestOfText(text: string, length = DIGEST_LENGTH.ofWholeText): string {
  const digest = hash("sha256", text, "base64url");
  // One slice of this length would keep the whole digest in memory. V8 copies short ones.
  return [digest.slice(0, 12), digest.slice(12, length)].join("");
}

function digestOfLarge(record: StateRecord): string {
  const fields = Object.entries(record.fields).map(([field, json]) => [
    field,
    json.length > LARGE_FIELD_LENGTH ? `#${lazy(json).digest}` : json,
  ]);
  return digestOfText(dataJson({ ...record, fields: Object.fromEntries(fields) }), DIGEST_LENGTH.ofLargeRecord);
}

/** What is sent in place of a record that is too large. */
export function truncatedData(record: StateRecord): object {
  const whole: Whole<AnyData> = JSON.parse(dataJson({ ...record, fields: {} }));
  for (const [field, json] of Object.entries(record.fields)) Reflect.set(whole, field, parsed(json));
  return { ...whole, truncated: true, ...formatOf(record.topic).truncate(whole) };
}
