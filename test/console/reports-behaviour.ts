import { it } from "vitest";
import { aborted } from "../../internal/async/index.ts";
import { TerminalError } from "../../src/index.ts";
import { anEvent, freshWorkspace, proxiedCluster } from "../support/index.ts";
import { PHONE, serversOf, type World } from "./world.ts";

export function reportsBehaviour({ open, workspaceWith, client }: World): void {
  it("gives an operator each source's leader, its topics' figures, and the cause of an outage", async (test) => {
    const { workspace, admin, cluster } = await freshWorkspace();
    const { proxy, kubeconfig } = await proxiedCluster(cluster);
    const event = await admin.create(anEvent("first"));
    const { gateway, bus, startBus } = await serversOf({ kubeconfig, workspaces: [workspace] });
    const { page, ...tab } = await open(test, {}, { url: gateway.url, failures: /status of 50[34]/ });
    const cells = page.getByRole("row", { name: /^events/ }).getByRole("cell");
    await tab.expectTexts(cells).toEqual(["synced", "1", "0"]);
    await tab.shows(/^Leader \S+/);
    await Promise.all([admin.create(anEvent("second")), admin.patchStatus(event, { phase: "Received" })]);
    await tab.expectTexts(cells).toEqual(["synced", "2", test.expect.not.stringMatching(/^(0|-)$/)]);
    // The plot has the figures too, under the pointer.
    const plot = page.getByRole("img", { name: /^Records/ }).locator(".u-over");
    const position = { x: (await plot.boundingBox()).width - 1, y: 50 };
    await plot.hover({ position });
    await tab.expectTexts(page.locator(".readout div").first()).toEqual([test.expect.stringMatching(/events\s+2/)]);

    proxy.refuse();
    await tab.expectTexts(cells.first()).toEqual([test.expect.stringMatching(/^source-down\s+\S+/)]);
    await tab.expectState("stale: source-down");
    await page.setViewportSize(PHONE);
    await tab.expectAccessible();
    proxy.restore();
    await bus.close();
    await tab.expectState("stale: unanswered");
    await tab.expectTexts(cells).toEqual(["unknown", "-", "-"]);
    await startBus();
    await tab.expectTexts(cells).toEqual(["synced", "2", "0"]);
    await tab.expectState("synced");
  });

  it("shows a group's members, lag, held records and failures", async (test) => {
    const { workspace, admin, objects } = await workspaceWith(anEvent("slow"), anEvent("bad"), anEvent("fatal"));
    const subscription = client.workspace(workspace).events.observe(
      async ({ name, gone }, { signal }) => {
        if (gone) return;
        if (name === "slow") return aborted(signal);
        throw name === "bad" ? new Error("port 22 is shut") : new TerminalError("no such guest");
      },
      { group: "couriers", member: "courier-1", concurrency: 3, onError: () => {} },
    );
    test.onTestFinished(() => subscription.close());
    const { page, ...tab } = await open(test, { view: "groups", search: workspace });
    const card = page.getByRole("article", { name: "Group couriers" });
    const figure = (name: string) => card.locator("dl div", { hasText: name }).locator("dd");
    await tab
      .expectTexts(card.getByRole("listitem"))
      .toEqual([
        test.expect.stringMatching(/^bad\s+retrying\s+\d+ failed attempts?, the last in courier-1.*port 22 is shut$/s),
        test.expect.stringMatching(/^fatal\s+given up.*no such guest$/s),
      ]);
    await tab
      .expectTexts(card.getByRole("row", { name: "courier-1" }))
      .toEqual([test.expect.stringContaining("slow for")]);
    await tab.expectTexts(figure("Members")).toEqual(["1"]);
    await tab.expectTexts(figure("Lag")).toEqual(["2"]);
    await tab.expectAccessible();

    await admin.delete(objects[1]);
    await tab.expectTexts(figure("Failing")).toEqual(["1"]);
    await card.getByRole("link", { name: "fatal" }).click();
    await tab.panel.getByText("couriers has given up on it").waitFor();
  });
}
