import { readFileSync } from "node:fs";
import { codeOf, UsageError } from "../../../api/errors.ts";

const FILE_PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: "it does not exist. Check the path",
  EACCES: "permission is denied. Let this user read it",
  EISDIR: "it is a directory. Name the file itself",
};

/** Reads a small file that a setting names. */
export function readSetting(path: string, what: string): Buffer {
  // A document pasted in place of its path must not be echoed.
  if (/[\r\n]/.test(path) || path.length > 1024) throw new UsageError(`Give the path of ${what}, not its content.`);
  try {
    return readFileSync(path);
  } catch (error) {
    const code = codeOf(error);
    throw new UsageError(`Cannot read ${what} ${JSON.stringify(path)}: ${FILE_PROBLEMS[code] ?? code}.`);
  }
}
