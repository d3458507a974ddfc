import { statSync } from "node:fs";
import { z } from "zod";
import { mostTelling } from "../../../api/check.ts";
import { UsageError } from "../../../api/errors.ts";
import { isWorkspaceName } from "../../../api/subjects.ts";
import { unknownKey } from "../../../api/unknown-keys.ts";
import { NAME, NAME_RULE } from "../../../api/work.ts";
import { listOf, text, yesOrNo } from "../../../internal/input/option-rules.ts";
import { readSettingsFile } from "../../settings/file.ts";
import { setting } from "../../settings/schema.ts";

const word = z.string({ error: ({ input }) => (input === undefined ? "is missing" : "must be text") }).trim();
const toggle = setting(yesOrNo, "toggle", "").schema.optional();
const globs = listOf(text.refine(isWorkspaceName, "is longer than a workspace's name may be"));

const SHAPE = {
  name: word.regex(NAME, `must be ${NAME_RULE}`),
  token: word.regex(/^[!-~]+$/, "must be printable ASCII with no space"),
  workspaces: z.custom((given) => given !== undefined, "is missing").pipe(setting(globs, "list GLOB", "").schema),
  writes: toggle,
  groups: toggle,
};
const KEYS = Object.keys(SHAPE);

const entrySchema = z.strictObject(SHAPE, {
  error: (issue) =>
    issue.code === "unrecognized_keys"
      ? `has the ${unknownKey(issue.keys[0] ?? "", KEYS)}`
      : "must be a mapping with name, token and workspaces",
});
export type TokenEntry = z.infer<typeof entrySchema>;

const fileSchema = z
  .array(entrySchema, 'must be a list, in which each entry begins with "- name:"; [] admits nobody')
  .superRefine((entries, context) => {
    const names = new Map<string, string>();
    for (const [index, { name, token }] of entries.entries()) {
      const other = names.get(token);
      const message = `is also the token of ${JSON.stringify(other)}; give each its own`;
      if (other !== undefined) context.addIssue({ code: "custom", message, path: [index, "token"] });
      names.set(token, name);
    }
  });

/** Throws a UsageError that names the line, and quotes no token. */
export function readTokensFile(path: string): TokenEntry[] {
  if (statSync(path, { throwIfNoEntry: false })?.isFIFO()) {
    throw new UsageError(`${path} is a pipe, and the tokens must be read again when they change; check --tokens`);
  }
  const file = readSettingsFile(path, { known: KEYS, ofNames: [] }, { what: "tokens file", flag: "--tokens" });
  const result = fileSchema.safeParse(file.content);
  if (result.success) return result.data;
  const issue = mostTelling(result.error);
  const at = issue?.path ?? [];
  const key = issue?.code === "unrecognized_keys" ? issue.keys[0] : undefined;
  const line = file.lineOf(key === undefined ? at : [...at, key]);
  const [index, field] = at;
  const entry = index === undefined ? "the file" : `entry ${Number(index) + 1}`;
  const what = field === undefined ? entry : `${String(field)} of ${entry}`;
  throw new UsageError(`${line === undefined ? path : `${path}, line ${line}`}: ${what} ${issue?.message}`);
}
