// The servers and the one browser of the console's tests.
import axe from "axe-core";
import type { Browser, Locator } from "playwright-core";
import { expect, type TestContext } from "vitest";
import { launchChromium } from "../../scripts/chromium.ts";
import { connect } from "../../src/index.ts";
import { startedBus } from "../bus/harness.ts";
import {
  builtConsole,
  closedAfter,
  freshWorkspace,
  privateGateway,
  privateNats,
  sharedCluster,
} from "../support/index.ts";

export const PHONE = { width: 390, height: 800 };

/** Config maps, each joined to the one that its `data.parent` names. */
const DECLARED = { maps: { from: "v1/ConfigMap", join: { parent: { from: "v1/ConfigMap", name: "data.parent" } } } };

export type World = Awaited<ReturnType<typeof openWorld>>;

export async function openWorld() {
  const [browser, cluster] = await Promise.all([launchChromium().then(closedAfter), sharedCluster(), builtConsole()]);
  const servers = await serversOf({ kubeconfig: cluster.kubeconfig });
  const client = closedAfter(await connect({ servers: servers.nats.url }));
  return {
    ...servers,
    cluster,
    client,
    /** A namespace that holds these objects, once the bus has them. */
    async workspaceWith(...manifests) {
      const place = await freshWorkspace(cluster);
      const objects = await Promise.all(manifests.map((manifest) => place.admin.create(manifest)));
      const topics = { ContractEvent: "events", ComputeContract: "contracts", ConfigMap: "maps" };
      for (const { kind, metadata } of manifests) {
        await servers.bus
          .workspace(place.workspace)
          .topic(topics[kind])
          .waitFor(({ name }) => name === metadata.name);
      }
      return { ...place, objects };
    },
    open: (context: TestContext, query: Record<string, string>, options: TabOptions = {}) =>
      openTab(browser, context, query, { url: servers.gateway.url, ...options }),
  };
}

/** A NATS server, a bus and a gateway, for a test to break. */
export async function serversOf(options) {
  const nats = await privateNats();
  const servers = { servers: nats.url };
  const topics = ["events", "contracts"];
  const startBus = () => startedBus({ topics, declare: DECLARED, nats: servers, leaseTtlMs: 120_000, ...options });
  const startGateway = (more = {}) => privateGateway({ nats: servers, ...more });
  const [bus, gateway] = await Promise.all([startBus(), startGateway()]);
  return { nats, bus, gateway, startBus, startGateway };
}

interface TabOptions {
  url?: string;
  viewport?: typeof PHONE;
  /** Lets the test move the page's time on. */
  hasClock?: boolean;
  /** The browser logs each request that fails. These are the statuses and errors that the test brings about. */
  failures?: RegExp;
}

export type Tab = Awaited<ReturnType<typeof openTab>>;

/** The test fails if the tab logs anything, breaks its content security policy, or calls another address. */
async function openTab(browser: Browser, test: TestContext, query: Record<string, string>, options: TabOptions) {
  const { url, viewport = { width: 1000, height: 600 }, failures, hasClock } = options;
  const context = await browser.newContext({
    viewport,
    reducedMotion: "reduce",
    permissions: ["clipboard-read", "clipboard-write"],
  });
  const page = await context.newPage();
  const problems: string[] = [];
  const requests: string[] = [];
  test.onTestFinished(async () => {
    await context.close();
    expect([...problems, ...requests.filter((each) => !each.startsWith(`${url}/`))]).toEqual([]);
  });
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => problems.push(String(error.stack)));
  page.on("request", (request) => requests.push(request.url()));
  page.on("console", (message) => {
    const text = message.text();
    if (!(text.startsWith("Failed to load resource") && failures?.test(text))) problems.push(text);
  });
  await page.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) => console.error(event.violatedDirective, event.blockedURI)),
  );
  if (hasClock) await page.clock.install();
  await page.goto(`${url}/?${new URLSearchParams(query)}`);

  const texts = (locator: Locator) =>
    test.expect.poll(() => locator.allInnerTexts(), { timeout: 60_000, interval: 100 });
  return {
    page,
    requests,
    problems,
    panel: page.getByRole("region", { name: "Record" }),
    link: (name: string) => page.getByRole("link", { name, exact: true }),
    row: (name: string) => page.getByRole("row").filter({ has: page.getByRole("link", { name, exact: true }) }),
    /** Waits until the page shows this text. */
    shows: (text: string | RegExp) => page.getByText(text).first().waitFor(),
    expectTexts: texts,
    /** The groups' contracts and the records' names, in order. */
    expectNames: (...names: string[]) => texts(page.locator("[role=rowheader] :is(a, strong)")).toEqual(names),
    expectState: (state: string) =>
      page
        .getByRole("status", { name: "State" })
        .filter({ hasText: new RegExp(`^${state}$`) })
        .waitFor(),
    query: () => Object.fromEntries(new URL(page.url()).searchParams),

    /** Runs axe in both themes, and checks that nothing is wider than the window. */
    async expectAccessible() {
      if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
      for (const colorScheme of ["light", "dark"] as const) {
        await page.emulateMedia({ colorScheme });
        // Only the colours differ between the themes.
        const runOnly = colorScheme === "dark" ? ["color-contrast", "link-in-text-block"] : undefined;
        const { violations } = await page.evaluate(
          (runOnly) => window.axe.run({ preload: false, resultTypes: ["violations"], runOnly }),
          runOnly,
        );
        const found = violations.flatMap(({ id, nodes }) =>
          nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`),
        );
        test.expect(found, colorScheme).toEqual([]);
      }
      test.expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBe(0);
    },
  };
}

export function aMap(name: string, data: Record<string, string> = {}) {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data };
}
