import { writeFile } from "node:fs/promises";
import { it } from "vitest";
import { forwardTo, serverOf } from "../gateway/client-rig.ts";
import { call } from "../gateway/http.ts";
import { aContract, anEvent, kubeconfigFile, serviceAccount, tempFile } from "../support/index.ts";
import { PHONE, type Tab, type World } from "./world.ts";

const TOKEN = "t0ken-of-the-tenant";

async function signIn({ page }: Tab, token: string): Promise<void> {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

export function accessBehaviour({ open, workspaceWith, startGateway, gateway, cluster }: World): void {
  it("signs a tenant in behind a path prefix, shows only what is theirs, and ends with their token", async (test) => {
    const [own, other] = await Promise.all([workspaceWith(anEvent("ours")), workspaceWith(anEvent("theirs"))]);
    const entries = (token: string) => JSON.stringify([{ name: "tenant", token, workspaces: [own.workspace] }]);
    const tokens = await tempFile("tokens.yaml", entries(TOKEN));
    const guarded = await startGateway({ auth: "tokens", tokens });
    const url = `${(await serverOf(forwardTo(guarded.port, "/team/bus"))).url}/team/bus`;
    const tab = await open(test, {}, { url, failures: /status of 40[13]/ });
    const { page } = tab;
    await signIn(tab, "made-up");
    await tab.shows("does not accept this token");
    await tab.expectAccessible();
    await signIn(tab, ` ${TOKEN} `);
    await tab.expectNames("No contract", "ours");
    await tab
      .expectTexts(page.getByRole("navigation", { name: "Views" }).getByRole("link"))
      .toEqual(["Workspace", "Groups"]);
    await page.getByRole("button", { name: /^Workspace/ }).click();
    await tab.expectTexts(page.getByRole("dialog").getByRole("link")).toEqual([own.workspace]);

    await page.keyboard.insertText(other.workspace);
    await page.keyboard.press("Enter");
    await tab.expectState("stale: forbidden");
    await tab.shows("Not permitted");
    await page.goto(`${url}/?view=overview`);
    await tab.shows("The overview is for operators");
    await tab.link("Groups").click();
    await tab.shows("No groups");
    await tab.link("Workspace").click();
    await tab.link("ours").click();
    await tab.link("Copy").click();
    await tab.shows(`"Authorization: Bearer $TOKEN" ${url}/v1/workspaces/`);
    const kept = await page.evaluate(() => JSON.stringify([localStorage, document.cookie, document.body.innerHTML]));
    test.expect([kept, ...tab.requests].join()).not.toContain(TOKEN);

    await writeFile(tokens, entries("another-t0ken-altogether"));
    await tab.shows("no longer accepts your token");
    test.expect(await page.getByText("ours").count()).toBe(0);
    await signIn(tab, "another-t0ken-altogether");
    await tab.expectNames("No contract", "ours");
    await page.getByRole("button", { name: "Sign out tenant" }).click();
    await page.getByLabel("Token").waitFor();
    test.expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  });

  it("asks for the cluster of a Kubernetes token, and offers the topics that RBAC allows", async (test) => {
    const { workspace, namespace } = await workspaceWith(anEvent("key", "render"), aContract("render"));
    const rule = { apiGroups: ["contractbus"], resources: ["contracts"], verbs: ["get", "list", "watch"] };
    const { access } = await serviceAccount(cluster, [rule], namespace);
    const kubeconfig = await kubeconfigFile({ [cluster.name]: cluster.access, second: cluster.access });
    const { url } = await startGateway({ auth: "kubernetes", sources: { kubeconfig, allContexts: true } });
    const tab = await open(test, {}, { url, viewport: PHONE, failures: /status of 40[01]/ });
    await tab.page.getByLabel("Cluster").fill(cluster.name);
    await signIn(tab, access.token);
    await tab.expectNames("render");
    await tab
      .expectTexts(tab.page.getByRole("navigation", { name: "Topics" }).getByRole("link"))
      .toEqual(["contracts"]);
    test.expect(tab.query()).toEqual({ workspace, topic: "contracts" });
    await tab.expectAccessible();
  });

  it("is served under a policy that stops scripts of any other making, with its licences", async (test) => {
    const { headers, text } = await call(`${gateway.url}/`);
    test.expect(headers).toMatchObject({ "cache-control": "no-store", "content-type": "text/html; charset=utf-8" });
    test.expect(headers["content-security-policy"]).toMatch(/^default-src 'none'; (?!.*(unsafe|\*|http))/);
    const script = await call(new URL(/src="(.*?)"/.exec(text)[1], gateway.url).href);
    test.expect(script.headers["cache-control"]).toContain("immutable");
    const again = await call(`${gateway.url}/${/assets\/.*?\.js/.exec(text)}`, {
      headers: { "if-none-match": script.headers.etag },
    });
    test.expect(again.status).toBe(304);
    test
      .expect((await call(`${gateway.url}/licenses.txt`)).text)
      .toMatch(/^## react-dom .*Permission is hereby granted/ms);
    for (const path of ["assets/absent.js", "assets/..%2F..%2Fsrc%2Findex.js", "assets/", "assets/%00.js"]) {
      test
        .expect(await call(`${gateway.url}/${path}`))
        .toMatchObject({ status: 404, json: { error: { code: "not-found" } } });
    }

    // This also shows that the other tests would hear of a violation.
    const { page, problems } = await open(test, {});
    await test.expect(page.evaluate(() => (document.body.innerHTML = "<b>text</b>"))).rejects.toThrow("TrustedHTML");
    await test.expect.poll(() => problems.join()).toContain("require-trusted-types-for");
    problems.length = 0;
  });
}
