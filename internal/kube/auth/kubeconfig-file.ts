import { type Document, isCollection, parseAllDocuments, visit } from "yaml";
import { z } from "zod";
import { firstProblem } from "../../../api/check.ts";
import { UsageError } from "../../../api/errors.ts";
import { decodeText, findUndecoded, lineAt, NOT_UNICODE } from "../../input/text.ts";

/** This allows a thousand contexts that share anchors, and stops nested aliases from expanding without bound. */
const MAX_ALIASES = 10_000;

/** kubectl writes `null` and `""` for what is not set. */
function unset<Schema extends z.ZodType>(schema: Schema) {
  return z.preprocess((value) => (value === null || value === "" ? undefined : value), schema.optional());
}

/** kubectl reads a null list as an empty one, and a null item as `blank`. */
function list<Schema extends z.ZodType>(item: Schema, blank: () => unknown = () => ({})) {
  return z.preprocess((items) => items || [], z.array(z.preprocess((value) => value ?? blank(), item)));
}

/** YAML reads an unquoted `2024` as a number. */
const word = z.union([z.string(), z.number().transform(String)], { error: "expected text" });
const words = list(word, () => "");
const text = unset(word);
const flag = unset(z.union([z.boolean(), z.stringbool()], { error: "expected true or false" }));
const extensions = unset(list(z.object({ name: text, extension: z.unknown().optional() })));

// Unknown keys are kept, so that the bus can warn of them. What a context needs is checked only when it is used.
export const clusterSchema = z.looseObject({
  server: text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": flag,
  "tls-server-name": text,
  "proxy-url": text,
  "disable-compression": flag,
  extensions,
});
export type ClusterEntry = z.infer<typeof clusterSchema>;

export const execSchema = z.looseObject({
  command: text,
  args: words,
  env: list(z.object({ name: text, value: text })),
  apiVersion: text,
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: z.unknown().optional(),
});
export type ExecConfig = z.infer<typeof execSchema>;

export const userSchema = z.looseObject({
  token: text,
  tokenFile: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  username: text,
  password: text,
  as: text,
  "as-uid": text,
  "as-groups": unset(words),
  "as-user-extra": unset(z.record(z.string(), words)),
  exec: unset(execSchema),
  "auth-provider": unset(z.object({ name: text, config: unset(z.record(z.string(), text)) })),
  extensions: z.unknown().optional(),
});
export type User = z.infer<typeof userSchema>;

const fileSchema = z.object({
  "current-context": text,
  clusters: list(z.object({ name: text, cluster: unset(clusterSchema) })),
  users: list(z.object({ name: text, user: unset(userSchema) })),
  contexts: list(z.object({ name: text, context: unset(z.object({ cluster: text, user: text })) })),
});
export type KubeconfigFile = z.infer<typeof fileSchema> & { readonly hasMoreDocuments: boolean };

export function hasCertificate(user: User): boolean {
  return Boolean(user["client-certificate"] || user["client-certificate-data"]);
}

export function hasCredentials(user: User): boolean {
  return (
    hasCertificate(user) || Boolean(user.token || user.tokenFile || user.username || user.exec || user["auth-provider"])
  );
}

/** Reads only the first YAML document, and takes the last value of a repeated key, as kubectl does. */
export function parseKubeconfig(path: string, content: Buffer): KubeconfigFile {
  const refuse = (why: string) =>
    new UsageError(`${JSON.stringify(path)} is not a valid kubeconfig: ${why}. Mend it, or export it again.`);
  const source = decodeText(content).replace(/\r\n?/g, "\n");
  const [document, ...others] = parseAllDocuments(source, { merge: true, uniqueKeys: false, logLevel: "error" });
  const undecoded = document && findUndecoded(document, content);
  if (undecoded !== undefined) throw refuse(`at line ${lineAt(source, undecoded)}, ${NOT_UNICODE}; save it as UTF-8`);
  // The parser's own messages quote the line, which may hold a token.
  const [error] = document?.errors ?? [];
  if (error) {
    const fault = error.code.toLowerCase().replaceAll("_", " ");
    throw refuse(`it is neither YAML nor JSON at line ${error.linePos?.[0].line} (${fault})`);
  }
  let value: unknown;
  try {
    value = document && withNumbersAsTyped(document).toJS({ maxAliasCount: MAX_ALIASES });
  } catch {
    throw refuse(`a YAML alias has no anchor, or aliases expand more than ${MAX_ALIASES} times`);
  }
  const file = fileSchema.safeParse(value ?? {});
  if (!file.success) throw refuse(firstProblem(file.error));
  return { ...file.data, hasMoreDocuments: others.some(({ contents }) => isCollection(contents)) };
}

/** An unquoted `0123` or `1e5` is a password or an account, and reading it as a number would change it. */
function withNumbersAsTyped(document: Document): Document {
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value === "number" && String(node.value) !== node.source) node.value = node.source;
    },
  });
  return document;
}
