import type { Whole } from "../../api/changes.ts";
import type { Declared } from "../../api/declared.ts";
import type { Change, Data, TopicName, TopicType } from "../../api/topics.ts";
import type { Traced } from "../../api/traces.ts";

type Untagged<Form> = Form extends unknown ? Omit<Form, "truncated"> : never;

/**
 * An object needs nothing but its identity, so a truncated one has the type of a whole one, and no `spec` or `status`.
 * Workers and engines have required fields. To make those optional would undo a program's `"endpoints" in worker`.
 */
type Objects<Topic extends TopicType> = Topic extends "events" | "contracts" | "cache"
  ? Untagged<Whole<Data<Topic>>>
  : Topic extends Declared<infer Main, infer Joined>
    ? Declared<Main, Partial<Joined>>
    : unknown;

/** A record that exists. If it is `truncated`, its objects have only their identity. */
export type Present<Topic extends TopicType = TopicName> = Extract<Change<Topic>, { gone: false }> & Objects<Topic>;

/** For a record that is kept as state, and not passed on as a change. It alters the record, which must be the caller's own. */
export function withoutTrace<Kept extends Traced>(record: Kept): Kept {
  if (record.traceparent !== undefined) delete record.traceparent;
  return record;
}
