import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { ROOT } from "../support/index.ts";

export const FENCE = /^( *)```(\w*).*\n([\s\S]*?)^\1```$/gm;

async function readPage(path: string) {
  const text = await readFile(join(ROOT, path), "utf8");
  const blocks = Array.from(text.matchAll(FENCE), ({ 1: indent, 2: language, 3: code, index }) => ({
    place: `${path}:${text.slice(0, index).split("\n").length}`,
    language,
    code: code.replaceAll(new RegExp(`^${indent}`, "gm"), ""),
  }));
  return { path, blocks, prose: text.replace(FENCE, "") };
}

const inDocs = (await readdir(join(ROOT, "docs"))).filter((name) => name.endsWith(".md"));

export const PAGES = await Promise.all(
  ["README.md", "CONTRIBUTING.md", ...inDocs.map((name) => `docs/${name}`)].map(readPage),
);

/** Throws if there are none, so that a test of them cannot pass by finding nothing. */
export function blocksIn(...languages: string[]) {
  const blocks = PAGES.flatMap((page) => page.blocks).filter(({ language }) => languages.includes(language));
  if (blocks.length === 0) throw new Error(`the manual has no example in ${languages}`);
  return blocks;
}
