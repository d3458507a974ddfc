import { dirname } from "node:path";
import { it } from "vitest";
import { aContract, anEvent, builtPackage, findProgram, ROOT, runProgram } from "../support/index.ts";
import { aMap, PHONE, type World } from "./world.ts";

const MARKUP = `<img src=x onerror="alert(1)"><b>bold</b>`;

export function recordBehaviour({ open, workspaceWith, client }: World): void {
  it("shows a record with its last change, its deletion, and links to what is joined", async (test) => {
    const { workspace, admin, objects } = await workspaceWith(
      anEvent("key", "render"),
      anEvent("other", "elsewhere"),
      aContract("render", { status: { phase: "Requesting" } }),
    );
    const { page, panel, ...tab } = await open(test, { workspace, topic: "events" });
    await tab.row("render").getByText("Requesting").waitFor();
    await tab.expectState("synced");
    await admin.patchStatus(objects[2], { phase: "Held" });
    await tab.row("render").getByText("Held").waitFor();
    await tab.link("key").click();
    await tab
      .expectTexts(panel.locator(".difference :is(b, del, ins)"))
      .toEqual([
        "contract.status",
        test.expect.stringMatching(/^- +"phase": "Requesting"$/),
        test.expect.stringMatching(/^\+ +"phase": "Held"$/),
      ]);
    await tab
      .expectTexts(panel.locator("summary"))
      .toEqual(["event ContractEvent key", "contract ComputeContract render"]);
    await tab.expectAccessible();

    await panel.getByRole("link", { name: "render", exact: true }).click();
    test.expect(tab.query()).toMatchObject({ topic: "contracts", record: "render" });
    await tab.expectNames("render");
    await tab.link("All of render").click();
    await tab.expectNames("render", "key");
    await page.goBack();
    await page.goBack();
    await tab.expectNames("elsewhere", "other", "render", "key");
    await panel.getByText(objects[0].metadata.uid).waitFor();
    await admin.delete(objects[0]);
    await tab.expectNames("elsewhere", "other");
    await panel.getByText("It was deleted").waitFor();
    await panel.getByText(objects[0].metadata.uid).waitFor();
  });

  it("on a phone, explains a missing name, shows the record once it comes, and follows a declared join", async (test) => {
    const { workspace, admin } = await workspaceWith(aMap("base"));
    const query = { workspace, topic: "maps", search: "late" };
    const { page, panel, ...tab } = await open(test, query, { viewport: PHONE });
    await tab.link("Explain “late”").click();
    await panel.getByText("not seen: the workspace has none of that name").waitFor();
    await tab.expectAccessible();
    await tab.link("Record").click();
    await admin.create(aMap("late", { parent: "base" }));
    await panel.getByRole("link", { name: "base" }).click();
    await tab.expectTexts(panel.getByRole("heading", { level: 2 })).toEqual(["base"]);
    await page.getByRole("button", { name: "Close the record" }).click();
    await tab.expectNames("base", "late");
  });

  it("gives commands and code that run as they are copied", async (test) => {
    const { workspace, objects } = await workspaceWith(anEvent("a.b"));
    const { page, ...tab } = await open(test, { workspace, topic: "events", record: "a.b", tab: "copy" });
    const copied = async (name: string) => {
      const button = page.getByRole("button", { name: `Copy ${name}` });
      await button.click();
      await button.getByText("Copied").waitFor();
      return page.evaluate(() => navigator.clipboard.readText());
    };
    const [kubectl] = await Promise.all([findProgram("kubectl"), builtPackage(), tab.expectState("synced")]);
    const options = { cwd: ROOT, env: { PATH: `${dirname(kubectl)}:${process.env.PATH}` } };
    const runs = [
      runProgram("sh", ["-c", await copied("kubectl")], options),
      runProgram("sh", ["-c", await copied("curl")], options),
      runProgram(process.execPath, ["--input-type=module", "--eval", await copied("TypeScript")], options),
    ];
    for (const { stdout, stderr } of await Promise.all(runs))
      test.expect(stdout, stderr).toContain(objects[0].metadata.uid);
  });

  it("keeps markup as text, in every view", async (test) => {
    const spec = { nsid: undefined, kind: MARKUP, tag: "left\u202eright" };
    const { workspace } = await workspaceWith(anEvent("odd", undefined, { spec }));
    const member = { group: MARKUP, member: MARKUP, onError: () => {} };
    const subscription = client.workspace(workspace).events.observe(() => Promise.reject(new Error(MARKUP)), member);
    test.onTestFinished(() => subscription.close());
    const { page, panel, ...tab } = await open(test, { workspace, topic: "events", record: "odd", search: "<img" });
    const expectNoMarkup = async () => test.expect(await page.locator("img, main b").count()).toBe(0);
    await tab.row("odd").getByText(MARKUP).waitFor();
    await panel.getByText(JSON.stringify(MARKUP)).waitFor();
    await panel.getByText(String.raw`left\u202eright`).waitFor();
    await expectNoMarkup();
    await tab.link("Explain").click();
    await panel.getByText(JSON.stringify(MARKUP)).waitFor();
    await expectNoMarkup();
    await tab.link("Groups").click();
    const card = page.getByRole("article", { name: `Group ${MARKUP}` });
    await tab.expectTexts(card.locator("h2, tbody th, pre")).toEqual([MARKUP, MARKUP, MARKUP]);
    await expectNoMarkup();
  });
}
