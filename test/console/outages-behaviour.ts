import { once } from "node:events";
import { it } from "vitest";
import { forwardTo, serverOf } from "../gateway/client-rig.ts";
import { anEvent, freshWorkspace, proxyTo } from "../support/index.ts";
import { serversOf, type Tab, type World } from "./world.ts";

const FAILURES = /net::ERR_|status of 50[34]/;

export function outagesBehaviour({ open, gateway, workspaceWith }: World): void {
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

  it("keeps its rows through a restart of the gateway and then of the bus, says so, and catches up", async (test) => {
    const place = await freshWorkspace();
    const { workspace, kubeconfig, admin } = place;
    await admin.create(anEvent("before"));
    const { gateway, startGateway, bus, startBus } = await serversOf({ kubeconfig, workspaces: [workspace] });
    const tab = await open(test, { workspace, topic: "events" }, { url: gateway.url, failures: FAILURES });
    await expectRecovered(tab, "before");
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

  it("holds no request while it is hidden, and catches up after a sleep in which its connections died", async (test) => {
    const place = await workspaceWith(anEvent("before"));
    const proxy = await proxyTo(gateway.port);
    const options = { url: `http://127.0.0.1:${proxy.port}`, failures: FAILURES, hasClock: true };
    const tab = await open(test, { workspace: place.workspace, topic: "events" }, options);
    await expectRecovered(tab, "before");
    // A headless browser neither hides nor freezes a tab. The debugger stops its timers and its replies in the same way.
    await tab.page.evaluate(() => Object.defineProperty(document, "hidden", { value: true, configurable: true }));
    await place.admin.patchStatus(place.objects[0], { phase: "Received" });
    await tab.shows("Received");
    const waits = [];
    tab.page.on("request", (request) => request.url().includes("/watch/") && waits.push(request.postDataJSON().waitMs));
    await test.expect.poll(() => waits.length).toBeGreaterThan(1);
    test.expect(Math.max(...waits)).toBe(0);

    const devtools = await tab.page.context().newCDPSession(tab.page);
    await devtools.send("Debugger.enable");
    await Promise.all([once(devtools, "Debugger.paused"), devtools.send("Debugger.pause")]);
    proxy.stallOpen();
    await replace(place, "before", "after");
    await devtools.send("Debugger.resume");
    await tab.page.evaluate(() => delete document.hidden);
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
}
