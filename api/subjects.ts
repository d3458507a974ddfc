import type { Address } from "./addresses.ts";
import { orUndefined, UsageError } from "./errors.ts";
import { isObjectName } from "./kubernetes.ts";
import { formatOf, isBuiltIn, TOPIC_NAME } from "./topics.ts";

export const DEFAULT_BUS = "contractbus";
export const BUS_NAME = /^[a-z][a-z0-9-]{0,31}$/;

/** With the rest at its longest, a subject then stays well inside the server's 4,096-byte line. */
export const MAX_WORKSPACE_TOKEN_LENGTH = 1024;
export const MAX_NAME_TOKEN_LENGTH = 1024;

const UNSAFE = /[^A-Za-z0-9_:/-]/;
const UNSAFE_RUN = new RegExp(`${UNSAFE.source}+`, "g");

/** Writes each byte outside `A-Za-z0-9_:/-` as `%XX`, so that no text can act as a separator or a wildcard. */
export function encodeToken(text: string): string {
  if (!UNSAFE.test(text)) return text;
  return text.replace(UNSAFE_RUN, escaped);
}

/** `encodeURIComponent` throws at half of a surrogate pair, and leaves some marks as they are. */
function escaped(run: string): string {
  const encoded = encodeURIComponent(run.replace(/\p{Cs}/gu, "\uFFFD"));
  return encoded.replace(/[.!~*'()]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}

/** Undefined unless `encodeToken` wrote this token, so that one text never has two subjects. */
export function decodeToken(token: string): string | undefined {
  const text = token.includes("%") ? orUndefined(() => decodeURIComponent(token)) : token;
  return text && encodeToken(text) === token ? text : undefined;
}

export function isWorkspaceName(text: string): boolean {
  return text !== "" && encodeToken(text).length <= MAX_WORKSPACE_TOKEN_LENGTH;
}

export function checkWorkspaceName(text: string): string {
  if (typeof text === "string" && isWorkspaceName(text)) return text;
  throw new UsageError(`a workspace's name must be 1 to ${MAX_WORKSPACE_TOKEN_LENGTH} characters long, once encoded`);
}

/** Some kinds, such as roles, take any name that is safe as a segment of a URL's path. */
export function isAnyName(text: string): boolean {
  return !/^\.{0,2}$|[/%\p{Cs}]/u.test(text) && encodeToken(text).length <= MAX_NAME_TOKEN_LENGTH;
}

export function isRecordName(topic: string, text: string): boolean {
  return isObjectName(text) || (!isBuiltIn(topic) && isAnyName(text));
}

/** Every name that one bus uses on NATS. In a filter, a part that is left out matches anything. */
export class Subjects {
  readonly bus: string;
  readonly stream: string;
  readonly leaseBucket: string;
  readonly epoch: string;
  readonly allState: string;
  readonly allCommands: string;
  /** Where replicas announce themselves to each other. */
  readonly replicas: string;
  /** Where a leader asks the others which of the stream's sequences they wrote. */
  readonly written: string;
  /** The stream that `doctor` makes for a moment, and its subject. No bus can have that name. */
  readonly trialStream: string;
  readonly trial: string;

  constructor(bus: string = DEFAULT_BUS) {
    if (!BUS_NAME.test(bus)) {
      throw new UsageError("a bus's name is a lower-case letter, then up to 31 lower-case letters, digits or hyphens");
    }
    this.bus = bus;
    this.stream = bus.toUpperCase();
    this.leaseBucket = `${this.stream}_LEASES`;
    this.epoch = `${bus}.epoch`;
    this.allState = `${bus}.state.>`;
    this.allCommands = `${bus}.api.>`;
    this.replicas = `${bus}.replicas`;
    this.written = `${bus}.written`;
    this.trialStream = `${this.stream}_DOCTOR`;
    this.trial = `${bus}.doctor`;
  }

  state({ workspace, topic, category, name }: Address): string {
    const categoryToken = category === undefined ? "" : `${encodeToken(category)}.`;
    return `${this.bus}.state.${encodeToken(workspace)}.${topic}.${categoryToken}${encodeToken(name)}`;
  }

  stateFilter({ workspace, topic, category, name }: Partial<Address> & { topic: string }): string {
    const prefix = `${this.bus}.state.${tokenOrAny(workspace)}.${topic}`;
    if (category === undefined && name === undefined) return `${prefix}.>`;
    return [prefix, ...(formatOf(topic).category ? [tokenOrAny(category)] : []), tokenOrAny(name)].join(".");
  }

  /** Undefined for a subject that the bus could not have written. */
  parseState(subject: string): Address | undefined {
    return this.addressOf(subject.split("."));
  }

  /** Like `parseState`, for a subject's tokens. */
  addressOf(tokens: readonly string[]): Address | undefined {
    const topic = tokens[3] ?? "";
    if (!TOPIC_NAME.test(topic)) return undefined;
    const categories = formatOf(topic).category;
    if (tokens.length !== (categories ? 6 : 5)) return undefined;
    const workspace = decodeToken(tokens[2] ?? "");
    const name = decodeToken(tokens.at(-1) ?? "");
    if (workspace === undefined || name === undefined || !isRecordName(topic, name)) return undefined;
    if (!categories) return { workspace, topic, name };
    const category = decodeToken(tokens[4] ?? "");
    return category !== undefined && categories.label(category) ? { workspace, topic, category, name } : undefined;
  }

  watch(workspace?: string, topic?: string): string {
    return `${this.bus}.watch.${tokenOrAny(workspace)}.${topic ?? "*"}`;
  }

  /** The watch of many workspaces of one source, for operators. */
  sourceWatch(source?: string, topic?: string): string {
    return `${this.bus}.sources.${tokenOrAny(source)}.watch.${topic ?? "*"}`;
  }

  work(workspace?: string, topic?: string): string {
    return `${this.bus}.work.${tokenOrAny(workspace)}.${topic ?? "*"}`;
  }

  /** The work of a group on a glob, from one source, for operators. */
  sourceWork(source?: string, topic?: string): string {
    return `${this.bus}.sources.${tokenOrAny(source)}.work.${topic ?? "*"}`;
  }

  /** Whether a client that may not send this request does as release 0.1.0 did, which reads the stream. */
  hasFallback(subject: string): boolean {
    const filters = [this.watch(), this.sourceWatch(), this.work(), this.sourceWork(), this.sourceTopics()];
    return filters.some((filter) => matchesFilter(subject, filter));
  }

  /** A report on a workspace's groups. */
  groups(workspace?: string): string {
    return `${this.bus}.groups.${tokenOrAny(workspace)}`;
  }

  /** A report on all the groups that a source's leader serves, for operators. */
  sourceGroups(source?: string): string {
    return `${this.bus}.sources.${tokenOrAny(source)}.groups`;
  }

  /** Which topics the workspace's source serves. */
  topics(workspace?: string): string {
    return `${this.bus}.topics.${tokenOrAny(workspace)}`;
  }

  /** The same by the source's name, for operators. */
  sourceTopics(source?: string): string {
    return `${this.bus}.sources.${tokenOrAny(source)}.topics`;
  }

  /** Where `forget` announces, with an empty message, that it has removed a workspace's records. */
  forgotten(workspace?: string, topic?: string): string {
    return `${this.bus}.forgotten.${tokenOrAny(workspace)}.${topic ?? "*"}`;
  }

  status(workspace?: string, topic?: string): string {
    return `${this.bus}.status.${tokenOrAny(workspace)}.${topic ?? "*"}`;
  }

  /** The status of all of a source's workspaces at once, for operators. */
  sourceStatus(source?: string, topic?: string): string {
    return `${this.bus}.sources.${tokenOrAny(source)}.status.${topic ?? "*"}`;
  }

  /** A summary of a source, from its leader, for operators. */
  sourceReport(source?: string): string {
    return `${this.bus}.sources.${tokenOrAny(source)}.report`;
  }

  /** Asks a source's leader to remove records that it no longer serves. Only the bus's own credential may ask. */
  sourceForget(source?: string): string {
    return `${this.bus}.sources.${tokenOrAny(source)}.forget`;
  }

  /** Answered by a source's leader for as long as it takes writes. Only other leaders ask. */
  sourceWrites(source: string): string {
    return `${this.bus}.sources.${encodeToken(source)}.writes`;
  }

  explain(workspace?: string, topic?: string): string {
    return `${this.bus}.explain.${tokenOrAny(workspace)}.${topic ?? "*"}`;
  }

  command(workspace?: string, verb?: string): string {
    return `${this.bus}.api.${tokenOrAny(workspace)}.events.${verb ?? "*"}`;
  }

  /** The workspace, or source, that a request's subject names. */
  addressee(subject: string): string | undefined {
    return decodeToken(subject.split(".")[2] ?? "");
  }
}

/** What the subjects of JetStream's API begin with. */
export function apiPrefixOf(jsDomain: string | undefined): string {
  return jsDomain === undefined ? "$JS.API" : `$JS.${jsDomain}.API`;
}

/** Works only for the bus's own filters, since it does not check that a filter without `>` is as long as the subject. */
export function matchesFilter(subject: string, filter: string): boolean {
  const tokens = subject.split(".");
  return filter.split(".").every((token, index) => token === ">" || token === "*" || token === tokens[index]);
}

function tokenOrAny(text: string | undefined): string {
  return text === undefined ? "*" : encodeToken(text);
}

export function lastToken(subject: string): string {
  return subject.slice(subject.lastIndexOf(".") + 1);
}
