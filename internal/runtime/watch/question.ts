import { nullTolerantChecker } from "../../../api/check.ts";
import { categoryToFollow } from "../../../api/contracts.ts";
import { CommandError, messageOf, SelectorError } from "../../../api/errors.ts";
import { decodeBody } from "../../../api/request-body.ts";
import { isWorkspaceName } from "../../../api/subjects.ts";
import { TOPIC_NAME, TOPIC_NAME_RULE } from "../../../api/topics.ts";
import {
  DEFAULT_WAIT_MS,
  sourceWatchRequestSchema,
  WATCH_LIMITS,
  type WatchRequest,
  watchRequestSchema,
} from "../../../api/watch.ts";
import { Glob } from "../../../api/workspaces.ts";
import type { Selector } from "../feed.ts";
import { Filter } from "../filter.ts";
import { type Cursor, decodeCursor } from "./cursor.ts";

const BODY_LIMITS = { bytes: WATCH_LIMITS.requestBytes, depth: 8 };
const checkRequest = nullTolerantChecker(watchRequestSchema);
const checkSourceRequest = nullTolerantChecker(sourceWatchRequestSchema);

/** Whom a request was sent to. */
export interface Addressee {
  /** The same for every leader of one source of one bus, and for no other. */
  readonly origin: string;
  /** Undefined for a request to the whole source. */
  readonly workspace: string | undefined;
  readonly topic: string;
}

/** A request that has been checked. */
export interface Question {
  readonly selector: Selector;
  /** Equal for the requests that may share a view and a cursor. */
  readonly scope: string;
  readonly cursor: Cursor;
  readonly waitMs: number;
  readonly maxBytes: number | undefined;
}

/** Throws a CommandError for a request that is malformed or past a limit. */
export function readQuestion(addressee: Addressee, payload: Uint8Array): Question {
  const { origin, workspace, topic } = addressee;
  const check = workspace === undefined ? checkSourceRequest : checkRequest;
  const request: WatchRequest = payload.length === 0 ? {} : decodeBody(payload, BODY_LIMITS, check);
  const { cursor = "", waitMs = DEFAULT_WAIT_MS, maxBytes } = request;
  const selector = selectorOf(addressee, request);
  const { category, name, filter, onePerWorkspace } = selector;
  const { labels, fields, shard } = filter?.options ?? {};
  const glob = request.workspaces;
  const scope = JSON.stringify([
    origin,
    workspace,
    glob,
    topic,
    category,
    name,
    labels,
    fields,
    shard,
    onePerWorkspace,
  ]);
  return { selector, scope, cursor: decodeCursor(cursor, scope), waitMs, maxBytes };
}

/** Throws a CommandError for a filter that is malformed or past a limit. */
export function selectorOf(addressee: Omit<Addressee, "origin">, request: WatchRequest): Selector {
  try {
    return parseSelector(addressee, request);
  } catch (error) {
    throw new CommandError(error instanceof SelectorError ? error.code : "invalid", messageOf(error));
  }
}

function parseSelector({ workspace, topic }: Omit<Addressee, "origin">, request: WatchRequest): Selector {
  const { contract, name, workspaces, onePerWorkspace } = request;
  if (!TOPIC_NAME.test(topic)) throw new TypeError(`the subject must end in a topic's name: ${TOPIC_NAME_RULE}`);
  if (contract !== undefined && topic !== "events") throw new TypeError(`contract: only events have one, not ${topic}`);
  if (workspaces !== undefined && !isWorkspaceName(workspaces))
    throw new TypeError("workspaces: the glob is longer than a workspace's name may be");
  const category = contract === undefined ? undefined : categoryToFollow(contract);
  const filter = Filter.parse(topic, request);
  if (onePerWorkspace && (category ?? name ?? filter) !== undefined) {
    throw new TypeError("onePerWorkspace: it takes no filter but workspaces");
  }
  return { topic, workspace: workspace ?? new Glob(workspaces ?? "**"), category, name, filter, onePerWorkspace };
}
