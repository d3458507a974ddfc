import type { Address } from "../../api/addresses.ts";
import type { RecordContent } from "./projection.ts";

export interface StateRecord extends RecordContent, Address {
  readonly key: string;
}

export function isSameContent(a: RecordContent, b: RecordContent): boolean {
  if (a.uid !== b.uid || a.category !== b.category) return false;
  for (const field in a.fields) if (a.fields[field] !== b.fields[field]) return false;
  return true;
}

/** The record as the JSON of a message's `data`. */
export function dataJson({ workspace, name, uid, fields }: StateRecord): string {
  let json = `{"workspace":${JSON.stringify(workspace)},"name":"${name}","uid":${JSON.stringify(uid)},"gone":false`;
  for (const field in fields) json += `,"${field}":${fields[field]}`;
  return `${json}}`;
}
