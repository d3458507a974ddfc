import * as z from "zod";
import { type Address, splitRecordKey } from "../../../api/addresses.ts";
import { checker, readJson } from "../../../api/check.ts";
import { contractCategory } from "../../../api/contracts.ts";
import { CommandError, ContractBusError, messageOf } from "../../../api/errors.ts";
import { type AnyChange, formatOf } from "../../../api/topics.ts";
import { validTraceparent } from "../../../api/traces.ts";
import { type PageChange, type PageHead, pageHeadSchema, stampSchema, watchErrorSchema } from "../../../api/watch.ts";
import type { Entry } from "../../runtime/feed.ts";

const utf8 = new TextDecoder();
const checkHead = checker(pageHeadSchema);
const checkStamp = checker(stampSchema);
/** The leader has checked each object against its schema, so only what addresses a record is checked again. */
const checkOutline = checker(
  z.object({
    workspace: z.string(),
    name: z.string(),
    uid: z.string(),
    gone: z.boolean(),
    contractName: z.string().optional(),
  }),
);

/** The reply is not what a leader sends. */
export class PageError extends ContractBusError {}

/** A reply whose changes have yet to be parsed, so that the next page can be asked for first. */
export interface Page extends PageHead {
  readonly lines: readonly string[];
}

export function textOf(data: Uint8Array): string {
  return utf8.decode(data);
}

export function readPage(data: Uint8Array): Page {
  return readLines(data, checkHead);
}

/** The first line holds the head, and each further line but the last holds a change. Throws a CommandError for a refusal. */
export function readLines<Head>(
  data: Uint8Array,
  check: (head: unknown) => Head,
): Head & { readonly lines: readonly string[] } {
  const text = textOf(data);
  const [head = "", ...lines] = text.split("\n");
  const refusal = lines.length === 0 ? readJson(watchErrorSchema, text)?.error : undefined;
  if (refusal) throw new CommandError(refusal.code, refusal.message);
  return checked(() => ({ ...check(JSON.parse(`${head}${lines.pop()}`)), lines }));
}

/** Parses one line of a reply, and checks its address and, with `checkRest`, what the reply adds to a record. */
export function readChange<Rest extends { key: string }>(
  line: string,
  checkRest: (change: unknown) => Rest,
): AnyChange & Rest {
  return checked(() => checkRest(checkOutline(parseLine(line))) as AnyChange & Rest);
}

/** Leaves out a trace context that is not valid. */
function parseLine(line: string): AnyChange {
  const change: AnyChange = JSON.parse(line.endsWith(",") ? line.slice(0, -1) : line);
  if (change?.traceparent === undefined) return change;
  const { traceparent: given, ...rest } = change;
  return validTraceparent(given) === given ? change : rest;
}

/** Whether the leader has more to give at once. */
export function hasMore({ state, nextBytes }: Page): boolean {
  return state === "replaying" || nextBytes !== undefined;
}

/** One change of a page. */
export class DecodedChange implements Entry {
  readonly key: string;
  readonly workspace: string;
  readonly gone: boolean;
  readonly address: Address;
  readonly uid: string;
  readonly digest: string;
  readonly #line: string;
  #unread: PageChange | undefined;

  constructor(topic: string, line: string) {
    this.#line = line;
    const change = readChange(line, checkStamp);
    const { key, workspace, name } = change;
    this.key = key;
    this.workspace = workspace;
    this.gone = change.gone;
    this.address = { workspace, topic, category: categoryOf(topic, change), name };
    this.uid = change.uid;
    this.digest = change.digest;
    this.#unread = change;
  }

  /** An embedded subscriber gets neither a version nor a digest, so a remote subscriber does not either. */
  read(): AnyChange {
    const change: AnyChange & { version?: string; digest?: string } = this.#unread ?? parseLine(this.#line);
    this.#unread = undefined;
    delete change.digest;
    delete change.version;
    return change;
  }
}

function categoryOf(topic: string, change: AnyChange): string | undefined {
  if (formatOf(topic).category?.identifies) return splitRecordKey(change.key)[1].split("/")[0];
  return "contractName" in change ? contractCategory(change.contractName) : undefined;
}

function checked<Value>(read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    // The parser's own message would quote a record.
    const problem = error instanceof SyntaxError ? "not JSON" : messageOf(error);
    throw new PageError(`the bus sent a page that this client cannot read (${problem}): upgrade the client`);
  }
}
