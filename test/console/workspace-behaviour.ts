import { it } from "vitest";
import { aContract, anEvent, proxyTo } from "../support/index.ts";
import { aMap, PHONE, type World } from "./world.ts";

const tier = (tier: string, phase = "Pending") => ({ metadata: { labels: { tier } }, status: { phase } });

export function workspaceBehaviour({ open, workspaceWith, gateway }: World): void {
  it("groups events under their contracts, flashes a change and fades a deletion", async (test) => {
    const { workspace, admin, objects } = await workspaceWith(
      anEvent("key", "render", tier("gold")),
      anEvent("offer", "render"),
      anEvent("early", "absent"),
      anEvent("loose"),
      aContract("render", { status: { phase: "Held" } }),
    );
    const tab = await open(test, { workspace });
    await tab.expectNames("absent", "early", "render", "key", "offer", "No contract", "loose");
    await tab.expectState("synced");
    await tab.expectTexts(tab.row("render")).toEqual([test.expect.stringMatching(/Held\s+2 events/)]);
    await tab.expectTexts(tab.row("absent")).toEqual([test.expect.stringContaining("(not found)")]);

    await tab.page.evaluate(() => {
      window.animated = [];
      addEventListener("animationstart", ({ target }) => {
        const row = target.closest("[role=row]");
        if (row) animated.push(`${row.dataset.left ?? target.className} ${row.querySelector("a").textContent}`);
      });
    });
    test.expect(await tab.page.locator(".flash").count()).toBe(0);
    await admin.patchStatus(objects[0], { phase: "Received" });
    await tab.row("key").getByText("Received").waitFor();
    await test.expect.poll(() => tab.page.evaluate(() => animated)).toEqual(["flash key"]);
    await admin.delete(objects[2]);
    await admin.patch(objects[3], { spec: { contractRef: { name: "render" } } });
    await tab.expectNames("render", "key", "loose", "offer");
    test.expect(await tab.page.evaluate(() => animated)).toContain("deleted early");
    await tab.shows("3 records");
  });

  it("keeps the search and the filters in the URL, through Back and a reload", async (test) => {
    const { workspace, admin, objects } = await workspaceWith(
      aContract("alpha", tier("gold", "Held")),
      aContract("beta", tier("gold")),
      aContract("gamma", tier("silver")),
    );
    const place = { workspace, topic: "contracts" };
    const { page, ...tab } = await open(test, place);
    const select = async (name: string, text: string) => {
      await page.getByRole("textbox", { name }).fill(text);
      await page.keyboard.press("Enter");
    };
    await tab.expectNames("alpha", "beta", "gamma");
    await select("Labels", "tier=gold");
    await tab.expectNames("alpha", "beta");
    await select("Fields", "status.phase=Held");
    await tab.expectTexts(page.getByRole("alert")).toEqual([test.expect.stringContaining("fields")]);
    await select("Fields", "contract.status.phase=Pending");
    await tab.expectNames("beta");
    await page.getByRole("searchbox").pressSequentially("nix");
    await tab.shows("No record matches");
    const filters = { labels: "tier=gold", fields: "contract.status.phase=Pending" };
    test.expect(tab.query()).toEqual({ ...place, ...filters, search: "nix" });

    await page.goBack();
    await page.reload();
    await tab.expectNames("beta");
    await page.goBack();
    await tab.expectNames("alpha", "beta");
    test.expect(await page.getByRole("textbox", { name: "Fields" }).inputValue()).toBe("");
    await admin.patch(objects[2], { metadata: { labels: { tier: "gold" } } });
    await page.getByRole("searchbox").fill("PENDING a");
    await tab.expectNames("beta", "gamma");
    await tab.shows("2 of 3 records");
  });

  it("works by keyboard, and draws only the rows that are in sight", async (test) => {
    const names = Array.from({ length: 50 }, (_, index) => `map-${String(index).padStart(2, "0")}`);
    const { workspace, admin } = await workspaceWith(...names.map((name) => aMap(name)));
    const { page, ...tab } = await open(test, { workspace: "shared/default", topic: "maps" });
    const press = async (...keys: string[]) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await page.getByRole("button", { name: /^Workspace/ }).press("Enter");
    await page.keyboard.insertText(workspace.slice(-8));
    await tab.link(workspace).waitFor();
    await tab.expectAccessible();
    await press("Enter");
    await tab.shows("50 records");
    test.expect(await page.getByRole("row").count()).toBeLessThan(30);

    await press("/", "ArrowDown", "End", "ArrowUp", "Enter");
    await tab.expectTexts(tab.panel.getByRole("heading", { level: 2 })).toEqual(["map-48"]);
    const { y } = await tab.row("map-48").boundingBox();
    test.expect(y).toBeLessThan(page.viewportSize().height);
    await admin.create(aMap("above"));
    await tab.shows("51 records");
    test.expect((await tab.row("map-48").boundingBox()).y).toBe(y);
    await press("Escape");
    await tab.panel.waitFor({ state: "detached" });
    await press("Home", "Enter");
    test.expect(tab.query().record).toBe("above");
  });

  it("tells an empty topic from an unknown one, and from a wrong address", async (test) => {
    const { workspace } = await workspaceWith();
    const { page, ...tab } = await open(test, { workspace, topic: "events" }, { viewport: PHONE });
    await tab.shows("No events here");
    await tab.expectState("synced");
    await page.goto(`${gateway.url}/?workspace=${workspace}&topic=workers`);
    await tab.expectState("stale: not-served");
    await tab.shows("Not known");
    test.expect(await page.getByText(/No workers|0 records/).count()).toBe(0);
    await tab.expectAccessible();
    await page.goto(`${gateway.url}/?workspace=${workspace}&topic=events&labels=a%20b`);
    await tab.shows("This address selects nothing");
  });

  it("has two connections at most, whatever it shows", async (test) => {
    const { workspace, admin, objects } = await workspaceWith(anEvent("in", "c", tier("gold")), anEvent("out", "c"));
    const proxy = await proxyTo(gateway.port);
    let most = 0;
    proxy.tap = () => (most = Math.max(most, proxy.open));
    // A glob, a record outside the filter and its explanation each have a loop of their own.
    const query = { workspace: `${workspace}*`, topic: "events", labels: "tier=gold", record: "out", in: workspace };
    const tab = await open(test, query, { url: `http://127.0.0.1:${proxy.port}` });
    await tab.expectNames("c", "in");
    await tab.panel.getByText("None since").waitFor();
    await Promise.all(objects.map((event) => admin.patchStatus(event, { phase: "Received" })));
    await tab.panel.locator("ins", { hasText: "Received" }).waitFor();
    await tab.row("in").getByText("Received").waitFor();
    await tab.link("Explain").click();
    await tab.shows("seen, ");
    await tab.link("Overview").click();
    await tab.shows("1 of 1");
    test.expect(most).toBeLessThanOrEqual(2);
  });
}
