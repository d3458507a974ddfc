import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import type { Page } from "playwright-core";
import { launchChromium } from "../../../scripts/chromium.ts";
import { OURS } from "../contenders.ts";
import { withGateway } from "../gateway.ts";
import { type EventItem, Input, type Step, workspaceOf } from "../input.ts";
import { percentile } from "../results.ts";
import type { Bench, Scenario } from "../scenario.ts";
import { type BridgeTrial, whileServed } from "../trial.ts";

const SECONDS = 10;
const STEPS_A_SECOND = 50;
const CHANGES_A_STEP = 20;
const PIXELS_A_SECOND = 3_000;
/** A prime, so that the changes are spread over the whole table. */
const STRIDE = 7_919;

/**
 * Headless chromium, with no GPU and on the servers' cores, opens one workspace of 100,000 events in a window of 1440
 * × 900. It then scrolls 3,000 pixels a second for 10 s, while 1,000 events a second change all over the table. The
 * last change must arrive. A frame is due every 16.7 ms.
 */
export const scrollingConsole: Scenario = async (bench) => {
  const input = new Input({ workspaces: 1, contracts: bench.sized(1_000), events: 100 });
  const browser = await launchChromium();
  try {
    await whileServed(bench, input, (trial) =>
      withGateway(bench, { natsUrl: trial.stream.server.url }, async (_, url) => {
        for (let round = 0; round < bench.rounds; round++) {
          const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
          page.setDefaultTimeout(300_000);
          await open(bench, page, url, input);
          await scroll(bench, page, trial, input);
          await search(bench, page, input);
          await page.close();
        }
      }),
    );
  } finally {
    await browser.close();
  }
};

async function open(bench: Bench, page: Page, url: string, { namespaces: [namespace = ""], events }: Input) {
  const startedAt = performance.now();
  await page.goto(`${url}/?workspace=${workspaceOf(namespace)}&topic=events`);
  await page.getByText(`${events.length.toLocaleString("en")} records`, { exact: true }).waitFor();
  bench.record("consoleLoad", OURS, (performance.now() - startedAt) / 1_000);
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("HeapProfiler.collectGarbage");
  bench.record("consoleHeap", OURS, (await devtools.send("Runtime.getHeapUsage")).usedSize / 1e6);
}

async function scroll(bench: Bench, page: Page, trial: BridgeTrial, input: Input): Promise<void> {
  const { events } = input;
  const steps = Array.from({ length: SECONDS * STEPS_A_SECOND }, (_, step) =>
    Array.from(
      { length: CHANGES_A_STEP },
      (_, index) => events[((step * CHANGES_A_STEP + index) * STRIDE) % events.length],
    ),
  ).map((changed) => input.changeEvents(changed as EventItem[]));
  const startedAt = performance.now();
  const [gaps] = await Promise.all([page.evaluate<number[]>(SCROLL), play(trial, steps)]);

  // Pages come in order, so a tab that has the last change has kept up with them all. Going there opens no new table.
  const { name, version } = steps.at(-1)?.writes.at(-1)?.event ?? assert.fail("there was no change");
  await page.evaluate(
    `history.pushState(null, "", location.search + "&record=${name}"); dispatchEvent(new Event("popstate"))`,
  );
  await page.getByText(`"resourceVersion": "${version}"`).first().waitFor();
  bench.record("consoleChanges", OURS, (steps.length * CHANGES_A_STEP * 1_000) / (performance.now() - startedAt));
  bench.record("consoleFrames", OURS, gaps.length / SECONDS);
  bench.record("consoleFrameP50", OURS, percentile(gaps, 0.5));
  bench.record("consoleFrameP99", OURS, percentile(gaps, 0.99));
  bench.record("consoleFrameMost", OURS, Math.max(...gaps));
  await page.goBack();
}

/** The changes keep to their schedule, whatever the tab does. */
async function play({ playback }: BridgeTrial, steps: readonly Step[]): Promise<void> {
  const startedAt = performance.now();
  for (const [index, step] of steps.entries()) {
    await delay(Math.max(0, startedAt + (index * 1_000) / STEPS_A_SECOND - performance.now()));
    playback.play(step);
  }
}

async function search(bench: Bench, page: Page, { events }: Input): Promise<void> {
  await page.getByRole("searchbox").focus();
  await page.evaluate(TIME_INPUT);
  await page.keyboard.insertText(events.at(-1)?.name ?? "");
  await page.getByText(/^1 of /).waitFor();
  bench.record("consoleSearch", OURS, await page.evaluate<number>("searchMs"));
}

// These run in the page. They are text, since tsx adds calls to helpers that the page lacks.
const SCROLL = `(async () => {
  const table = document.querySelector("[role=grid]");
  const frame = () => new Promise(requestAnimationFrame);
  const gaps = [];
  for (let first = await frame(), last = first; last - first < ${SECONDS * 1_000}; ) {
    const now = await frame();
    gaps.push(now - last);
    last = now;
    table.scrollTop = table.scrollHeight / 10 + ((now - first) * ${PIXELS_A_SECOND}) / 1000;
  }
  return gaps;
})()`;

const TIME_INPUT = `void (searchMs = new Promise((resolve) => addEventListener("input", ({ timeStamp }) =>
  requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - timeStamp))), true)))`;
