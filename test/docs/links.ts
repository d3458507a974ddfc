import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { FENCE } from "./pages.ts";

/** As GitHub names them. */
function anchorsOf(markdown: string): string[] {
  return Array.from(markdown.matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w\- ]/g, "")
      .replaceAll(" ", "-"),
  );
}

/** The relative links of a page under `root` that lead to no heading, to no file, or to a file that does not count. */
export async function deadLinks(root: string, page: string, counts = (_file: string) => true): Promise<string[]> {
  const prose = (await readFile(join(root, page), "utf8")).replace(FENCE, "");
  const dead = [];
  const withoutCode = prose.replace(/`[^`\n]*`/g, "");
  for (const [, target, anchor] of withoutCode.matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)) {
    const file = target ? join(dirname(page), target) : page;
    if (!existsSync(join(root, file)) || !counts(file)) dead.push(target);
    else if (anchor && !anchorsOf(await readFile(join(root, file), "utf8")).includes(anchor))
      dead.push(`${target}#${anchor}`);
  }
  return dead;
}
