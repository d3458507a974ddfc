// Makes docs/console.png from the demo: `npm run screenshot`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { launchChromium } from "./chromium.ts";

const pathOf = (relative: string): string => fileURLToPath(new URL(`../${relative}`, import.meta.url));
const PICTURE = "docs/console.png";

const browser = await launchChromium();
const demo = spawn(process.execPath, [pathOf("dist/src/cli/main.js"), "demo"], {
  env: { ...process.env, NO_COLOR: "1" },
  stdio: ["ignore", "pipe", "inherit"],
});
const ended = once(demo, "exit");
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 680 }, locale: "en-GB" });
  page.setDefaultTimeout(120_000);
  await page.goto(await consoleUrl());
  await page.getByRole("link", { name: "Groups" }).click();
  await page.getByRole("link", { name: /farm · events/ }).click();
  // This event changes as soon as it is made, so its panel has a difference to show.
  await page
    .getByRole("row", { name: /scene-\d+-offer Pending/ })
    .first()
    .click();
  await page.locator("ins", { hasText: "Submitted" }).waitFor();
  await page.mouse.move(0, 0);
  await page.screenshot({ path: pathOf(PICTURE) });
  console.log(`wrote ${PICTURE}`);
} finally {
  await browser.close();
  demo.kill("SIGINT");
  await ended;
}

async function consoleUrl(): Promise<string> {
  for await (const line of createInterface(demo.stdout)) {
    const url = /The console is at (\S+)/.exec(line)?.[1];
    if (!url) continue;
    setImmediate(() => demo.stdout.resume());
    return url;
  }
  throw new Error("the demo ended before it gave the console's address");
}
