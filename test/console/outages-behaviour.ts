import { once } from "node:events";
import { it, type TestContext } from "vitest";
import { forwardTo, serverOf } from "../gateway/client-rig.ts";
import { anEvent, freshWorkspace, proxiedCluster, proxyTo } from "../support/index.ts";
import { serversOf, type Tab, type World } from "./world.ts";

const FAILURES = /net::ERR_|status of 50[34]/;

export function outagesBehaviour({ open, cluster, gateway, workspaceWith }: World): void {
  /** One record goes and another comes, which the tab has no way to hear of. */
  async function replace({ admin }, old: string, name: string) {
    await admin.delete(anEvent(old));
    await admin.create(anEvent(name));
  }

  async function expectRecovered(tab: Tab, name: string) {
    await tab.expectState("synced");
    await tab.expectNames("No contract", name);
    await tab.page.getByRole("alert").waitFor({ state: "detached" });
  }

  async function watched(test: TestContext, options = {}) {
    const place = await freshWorkspace();
    const { workspace, kubeconfig, admin } = place;
    await admin.create(anEvent("before"));
    const servers = await serversOf({ kubeconfig, workspaces: [workspace], ...options });
    const tab = await open(test, { workspace, topic: "events" }, { url: servers.gateway.url, failures: FAILURES });
    await expectRecovered(tab, "before");
    return { ...servers, place, tab };
  }

  it("keeps its rows through a restart of the gateway and then of the bus, says so, and catches up", async (test) => {
    const { place, tab, gateway, startGateway, bus, startBus } = await watched(test);
    await gateway.close();
    await tab.expectState("stale: unanswered");
    await tab.shows("cannot be reached");
    await tab.shows("1 record when last synced");
    await replace(place, "before", "between");
    await tab.expectAccessible();
    await tab.expectNames("No contract", "before");
    await startGateway({ listen: { host: "127.0.0.1", port: gateway.port } });
    await expectRecovered(tab, "between");

    await bus.close();
    await tab.expectState("stale: unanswered");
    await tab.shows("No bus answered");
    test.expect(await tab.page.title()).toMatch(/^stale/);
    await replace(place, "between", "after");
    await tab.link("Groups").click();
    await tab.shows("Not known");
    await tab.page.goBack();
    await tab.shows("This topic's records cannot be read now");
    await startBus();
    await expectRecovered(tab, "after");
  });

  it("gives the cause of an API server's outage, in the table and in the overview", async (test) => {
    const { proxy, kubeconfig } = await proxiedCluster(cluster);
    const { place, tab } = await watched(test, { kubeconfig });
    proxy.refuse();
    await tab.expectState("stale: source-down");
    await tab.link("Overview").click();
    await tab.page.getByRole("row", { name: /^events source-down \S+/ }).waitFor();
    await tab.expectState("stale: source-down");
    await replace(place, "before", "after");
    proxy.restore();
    await tab.page.goBack();
    await expectRecovered(tab, "after");
  });

  it("catches up after a sleep in which its connections died without a word", async (test) => {
    const place = await workspaceWith(anEvent("before"));
    const proxy = await proxyTo(gateway.port);
    const options = { url: `http://127.0.0.1:${proxy.port}`, failures: FAILURES };
    const tab = await open(test, { workspace: place.workspace, topic: "events" }, options);
    await tab.page.clock.install();
    await tab.page.reload();
    await expectRecovered(tab, "before");
    // A headless browser freezes no tab. The debugger stops its timers and its replies in the same way.
    const devtools = await tab.page.context().newCDPSession(tab.page);
    await devtools.send("Debugger.enable");
    await Promise.all([once(devtools, "Debugger.paused"), devtools.send("Debugger.pause")]);
    proxy.stallOpen();
    await replace(place, "before", "after");
    await devtools.send("Debugger.resume");
    await tab.page.clock.fastForward("08:00:00");
    await expectRecovered(tab, "after");
  });

  it("stays synced while another request is slow, and blames no gateway for a leader's silence", async (test) => {
    const { workspace, admin } = await workspaceWith(anEvent("before"));
    const forward = forwardTo(gateway.port);
    const isSlow = ({ url }) => url === "/v1/workspaces" || url.includes("silent");
    const { url, requests } = await serverOf((request, response) => isSlow(request) || forward(request, response));
    const count = (path: string) => requests.filter((request) => request.url.includes(path)).length;
    const tab = await open(test, { workspace, topic: "events" }, { url, failures: FAILURES });
    await expectRecovered(tab, "before");
    await tab.page.getByRole("button", { name: /^Workspace/ }).click();
    await test.expect.poll(() => count("/v1/workspaces")).toBe(1);
    // The held request makes way for the next probe, so the list keeps its connection.
    const watched = count("/watch/");
    await test.expect.poll(() => count("/watch/")).toBeGreaterThan(watched + 1);
    test.expect(requests.find(isSlow).socket.destroyed).toBe(false);
    await admin.create(anEvent("meanwhile"));
    await tab.expectNames("No contract", "before", "meanwhile");

    await tab.page.keyboard.insertText("silent/one");
    await tab.page.keyboard.press("Enter");
    // The second request of the watch shows that the first has been given up, and the reason settled.
    await test.expect.poll(() => count("/watch/silent")).toBeGreaterThan(1);
    await tab
      .expectTexts(tab.page.getByRole("alert"))
      .toEqual([test.expect.stringMatching(/No (bus|leader) answered/)]);
  });

  it("holds no request while it is hidden, which leaves the browser's connections to other tabs", async (test) => {
    const place = await workspaceWith(anEvent("before"));
    const tab = await open(test, { workspace: place.workspace, topic: "events" });
    await expectRecovered(tab, "before");
    // A headless browser hides no tab.
    await tab.page.evaluate(() => Object.defineProperty(document, "hidden", { value: true }));
    await place.admin.create(anEvent("hidden"));
    await tab.expectNames("No contract", "before", "hidden");
    const waits = [];
    tab.page.on("request", (request) => request.url().includes("/watch/") && waits.push(request.postDataJSON().waitMs));
    await place.admin.create(anEvent("later"));
    await tab.expectNames("No contract", "before", "hidden", "later");
    await test.expect.poll(() => waits.length).toBeGreaterThan(1);
    test.expect(Math.max(...waits)).toBe(0);
  });
}
