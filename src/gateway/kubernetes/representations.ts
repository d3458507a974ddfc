// The forms in which a Kubernetes client may ask for records.
import { LRUCache } from "lru-cache";
import { headingsOf, rowOf } from "../../tables/rows.ts";
import { textOf } from "../../tables/spans.ts";
import { Refusal } from "../http/refusal.ts";
import type { Changes } from "../mirror/follower.ts";
import { type Entry, traceOf } from "../mirror/view.ts";
import { API_VERSION, kindOf, metadataJson, objectNameOf } from "./objects.ts";

const META = "meta.k8s.io/v1";

type Form = "Object" | "PartialObjectMetadata" | "Table";

export class Representation {
  readonly #form: Form;
  readonly #cluster: string;
  readonly #topic: string;
  /** The members that name a single object's kind, and what each row of a table holds beside its cells. */
  readonly #type: string;
  readonly #rowObject: Representation | undefined;

  constructor(form: Form, cluster: string, topic: string, rowObject?: Representation) {
    this.#form = form;
    this.#cluster = cluster;
    this.#topic = topic;
    this.#rowObject = rowObject;
    const [apiVersion, kind] = form === "Object" ? [API_VERSION, kindOf(topic)] : [META, form];
    this.#type = `"apiVersion":"${apiVersion}","kind":"${kind}"`;
  }

  /** Up to the opening bracket of a list's items. */
  listHead(position: bigint): string {
    const metadata = `"metadata":{"resourceVersion":"${position}"}`;
    if (this.#form !== "Table") return `{${this.#type.slice(0, -1)}List",${metadata},"items":[`;
    return `{${this.#type},${metadata},"columnDefinitions":${JSON.stringify(columnsOf(this.#topic))},"rows":[`;
  }

  /** A record that has left is given in its last state, at the version of its leaving, as Kubernetes does. */
  readonly listItem = (entry: Entry): string => this.#item(entry);

  #item(entry: Entry, traceparent?: string): string {
    const { record, version } = entry;
    if (this.#form === "Table") {
      const cells = [objectNameOf(record), ...rowOf(this.#topic, JSON.parse(record.json), false).slice(1).map(textOf)];
      return `{"cells":${JSON.stringify(cells)},"object":${this.#rowObject ? this.#rowObject.#item(entry, traceparent) : "null"}}`;
    }
    const data = this.#form === "Object" ? `,"data":${record.json}` : "";
    return `{${this.#type},"metadata":${metadataJson(record, this.#cluster, version, traceparent)}${data}}`;
  }

  single(entry: Entry, traceparent?: string): string {
    const item = this.#item(entry, traceparent);
    return this.#form === "Table" ? `${this.listHead(entry.version)}${item}]}` : item;
  }

  /** `since` is negative for the first events, which are a replay. Any later one has its trace context as an annotation. */
  readonly events = ({ entries, since }: Pick<Changes, "entries" | "since">): string =>
    entries
      .map((entry) => {
        const type = entry.gone !== undefined ? "DELETED" : entry.addedAt > since ? "ADDED" : "MODIFIED";
        return `{"type":"${type}","object":${this.single(entry, since < 0n ? undefined : traceOf(entry))}}\n`;
      })
      .join("");

  bookmark(position: bigint, annotations?: Readonly<Record<string, string>>): string {
    const metadata = JSON.stringify({ resourceVersion: String(position), annotations });
    return `{"type":"BOOKMARK","object":{${this.#type},"metadata":${metadata}}}\n`;
  }
}

function columnsOf(topic: string): object[] {
  const headings = ["Name", ...headingsOf(topic, false).slice(1).map(textOf)];
  return headings.map((name, at) => ({
    name,
    type: "string",
    format: at === 0 ? "name" : "",
    description: "",
    priority: 0,
  }));
}

/** Callers with the same representation share the bytes of each change. */
const shared = new LRUCache<string, Representation>({ max: 10_000 });

export type RowObject = "None" | "Metadata" | "Object";

/** The first form that the `Accept` header names and the gateway has. Throws a Refusal if there is none. */
export function representationOf(
  accept: string | undefined,
  cluster: string,
  topic: string,
  rows: RowObject,
): Representation {
  const form = (accept || "*/*").split(",").map(formOf).find(Boolean);
  if (!form) throw new Refusal("invalid", "the gateway answers in application/json only", { status: 406 });
  const key = JSON.stringify([form, cluster, topic, form === "Table" && rows]);
  const rowForm = rows === "Object" ? rows : "PartialObjectMetadata";
  const representation =
    shared.get(key) ??
    new Representation(form, cluster, topic, rows === "None" ? undefined : new Representation(rowForm, cluster, topic));
  shared.set(key, representation);
  return representation;
}

function formOf(range: string): Form | undefined {
  const [type = "", ...parameters] = range.split(";").map((part) => part.trim());
  if (!["application/json", "application/*", "*/*"].includes(type.toLowerCase())) return undefined;
  const as = parameters
    .find((parameter) => parameter.startsWith("as="))
    ?.slice(3)
    .replace(/List$/, "");
  if (as === undefined) return "Object";
  return (as === "Table" || as === "PartialObjectMetadata") && parameters.includes("v=v1") ? as : undefined;
}
