import { createScanner } from "jsonc-parser";
import type { Refuse } from "./file-limits.ts";

/** In YAML a slash after any other character is text, as in `nats://host` or an unquoted glob. */
const BEFORE_COMMENT = /[\s{}[\],"']/;

/** YAML reads JSON, trailing commas included, but not its editors' comments. This removes them, and keeps the lines. */
export function withoutJsonComments(text: string, refuse: Refuse): string {
  if (!/^(\{|\/[/*])/.test(text.trimStart())) return text;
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
    if (!text.startsWith("//", start) && !text.startsWith("/*", start)) continue;
    if (scanner.getTokenError()) refuse(start, "a comment is not closed; end it with */");
    kept.push(text.slice(keptTo, start), text.slice(start, scanner.getPosition()).replace(/[^\n]+/g, ""));
    keptTo = scanner.getPosition();
  }
  return kept.join("") + text.slice(keptTo);
}

/** A file in braces may be YAML, which has two kinds of text that a JSON scanner would take a comment from. */
function lengthOfYamlText(text: string, start: number): number {
  if (text[start] === "/") return BEFORE_COMMENT.test(text[start - 1] ?? " ") ? 0 : 1;
  if (text[start] !== "'") return 0;
  const quoted = text.slice(start, text.indexOf("'", start + 1) + 1);
  return quoted.includes("\n") ? 0 : quoted.length;
}
