import { createScanner, stripComments } from "jsonc-parser";
import type { Refuse } from "./file-limits.ts";

const COMMENT_STARTS = ["//", "/*"];

/**
 * Removes JSON's comments, and keeps the line numbers. The YAML parser reads the rest of JSON, trailing commas included.
 * `stripComments` cannot be given the whole file, since a file in braces may also use YAML's forms of text.
 */
export function withoutJsonComments(text: string, refuse: Refuse): string {
  if (!["{", ...COMMENT_STARTS].some((start) => text.trimStart().startsWith(start))) return text;
  const scanner = createScanner(text);
  const kept: string[] = [];
  let keptTo = 0;
  for (let start = 0; start < text.length; start = scanner.getPosition()) {
    const yamlText = lengthOfYamlText(text, start);
    if (yamlText > 0) {
      scanner.setPosition(start + yamlText);
      continue;
    }
    scanner.scan();
    if (!COMMENT_STARTS.includes(text.slice(start, start + 2))) continue;
    if (scanner.getTokenError()) refuse(start, "a comment is not closed; end it with */");
    kept.push(text.slice(keptTo, start), stripComments(text.slice(start, scanner.getPosition()), ""));
    keptTo = scanner.getPosition();
  }
  return kept.join("") + text.slice(keptTo);
}

/** YAML has slashes that begin no comment: within an unquoted value, such as `nats://host`, and in single quotes. */
function lengthOfYamlText(text: string, start: number): number {
  // White space is trimmed to the empty string, which every string includes.
  if (text[start] === "/") return `{}[],"'`.includes(text.charAt(start - 1).trim()) ? 0 : 1;
  if (text[start] !== "'") return 0;
  const quoted = text.slice(start, text.indexOf("'", start + 1) + 1);
  return quoted.includes("\n") ? 0 : quoted.length;
}
