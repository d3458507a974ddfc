import { readFileSync, writeFileSync } from "node:fs";
import { Command } from "commander";
import { chart } from "./chart.ts";
import { pathOf } from "./child.ts";
import { figuresOf, withFigures, withoutFigures } from "./page.ts";

const command = new Command("npx tsx test/bench/update-docs.ts")
  .description("Puts figures into docs/performance.md, keeps those that were not measured again, and draws its chart.")
  .argument("<results...>", "files from `npm run bench -- --json`")
  .option("--replace", "drop all of the page's figures first")
  .parse();

const path = pathOf("../../docs/performance.md");
let page = readFileSync(path, "utf8");
if (command.opts().replace) page = withoutFigures(page);
for (const file of command.args) page = withFigures(page, JSON.parse(readFileSync(file, "utf8")));
writeFileSync(path, page);
writeFileSync(pathOf("../../docs/performance.svg"), chart(figuresOf(page)));
