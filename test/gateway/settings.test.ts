import { describe, expect, it } from "vitest";
import { Glob } from "../../api/workspaces.ts";
import { readTokensFile } from "../../src/gateway/auth/tokens-file.ts";
import { Gateway } from "../../src/gateway/gateway.ts";
import { gatewayOptionsOf, readSettings } from "../../src/settings/read.ts";
import { GATEWAY_COMMAND_SETTINGS } from "../../src/settings/schema.ts";
import { anEvent, eventually, freePort, freshWorkspace, privateNats, startCli, tempFile } from "../support/index.ts";
import { call, follow, recordsPath } from "./http.ts";

function gatewayWith(flags: object) {
  const settings = readSettings(GATEWAY_COMMAND_SETTINGS, flags, {});
  return new Gateway({ ...gatewayOptionsOf(settings), listen: settings.listen });
}

it.each([
  [{ listen: ":8080" }, "beyond loopback needs --auth"],
  [{ listen: "0.0.0.0:8080" }, "beyond loopback needs --auth"],
  [{ listen: "http://localhost:8080" }, "--listen must be HOST:PORT"],
  [{ tokens: "tokens.yaml" }, "--auth tokens and --tokens FILE go together"],
  [{ auth: "tokens" }, "--auth tokens and --tokens FILE go together"],
  [{ auth: "token" }, "did you mean tokens?"],
  [{ tokenAudience: "bus" }, "--token-audience goes with --auth kubernetes"],
  [{ httpsCert: "cert.pem" }, "--https-cert and --https-key go together"],
  [{ corsOrigins: ["*"] }, "must be an origin"],
  [{ corsOrigins: ["https://app.example.com/page"] }, "must be an origin"],
])("refuses %j", (flags, cause) => {
  expect(() => gatewayWith(flags)).toThrow(cause);
});

it("names a file that it cannot use, before it connects", async () => {
  const file = await tempFile("cert.pem", "nothing");
  await expect(gatewayWith({ httpsCert: file, httpsKey: file }).start()).rejects.toThrow("is not in PEM");
  await expect(gatewayWith({ auth: "tokens", tokens: `${file}x` }).start()).rejects.toThrow(
    /no such file; check --tokens/,
  );
});

it("spells an origin as a browser does", () => {
  const { corsOrigins } = readSettings(GATEWAY_COMMAND_SETTINGS, { corsOrigins: ["HTTPS://App.example.com:443/"] }, {});
  expect(corsOrigins).toEqual(["https://app.example.com"]);
});

describe("a tokens file", () => {
  const read = async (content: string | Uint8Array) => readTokensFile(await tempFile("tokens.yaml", content));
  const CLEAN = "- name: ci\n  token: 00123\n  workspaces: [eu-1/*, us-1/a]\n  writes: true\n";

  it.each([
    CLEAN,
    Buffer.from(`\ufeff${CLEAN.replaceAll("\n", "\r\n")}`, "utf16le"),
    '[{"Name": "ci", "token": "00123", "workspaces": "eu-1/*, us-1/a", "writes": "yes"}]',
    CLEAN.replace("00123", "|\n    00123"),
  ])("reads the same however it is saved (%#)", async (content) => {
    expect(await read(content)).toEqual([
      { name: "ci", token: "00123", workspaces: ["eu-1/*", "us-1/a"], writes: true },
    ]);
  });

  it.each([
    ["", "the file must be a list"],
    ["name: ci\ntoken: s3cret", "the file must be a list"],
    ["- s3cret", "entry 1 must be a mapping"],
    ["- name: ci\n  token: s3cret", "workspaces of entry 1 is missing"],
    ["- name: ci\n  token:\n  workspaces: a", "token of entry 1 is missing"],
    ["- name: ci\n  token: Bearer s3cret\n  workspaces: a", "line 2: token of entry 1 must be printable ASCII"],
    ["- name: ci\n  token: s3cret\n  workspaces: a\n  write: true", /line 4: .*did you mean writes\?/],
    ["- name: ci\n  token: s3cret\n  workspaces: [**]", "line 3: a value that starts with *"],
    ["- {name: a, token: s3cret, workspaces: a}\n- {name: b, token: s3cret, workspaces: b}", 'also the token of "a"'],
  ])("is refused, with no token in the message, if it is %j", async (content, cause) => {
    await expect(read(content)).rejects.toThrow(cause);
    await expect(read(content)).rejects.not.toThrow("s3cret");
  });
});

it.each([
  ["**", "eu-1/*", true],
  ["eu-1/*", "eu-1/team-*", true],
  ["eu-1/team-*", "eu-1/*", false],
  ["eu-1/*", "eu-1/**", false],
  ["eu-1/*", "eu-1**", false],
  ["eu-1/a", "eu-1/a*", false],
  ["*/*", "**", false],
])("whether a token for %s covers %s is %s", (granted, asked, covers) => {
  expect(new Glob(granted).covers(new Glob(asked))).toBe(covers);
});

it("runs in serve and by itself from one settings file, waits for NATS, and ends its streams at SIGTERM", async () => {
  const [{ kubeconfig, workspace, admin }, nats] = await Promise.all([freshWorkspace(), privateNats()]);
  await admin.create(anEvent("a"));
  await nats.process.stop();
  const shared = { kubeconfig, workspaces: [workspace], nats: nats.url, listen: "127.0.0.1:0", gateway: "127.0.0.1:0" };
  const config = await tempFile("settings.json", JSON.stringify(shared));
  const probes = [await freePort(), await freePort()];
  const programs = await Promise.all(
    ["serve", "gateway"].map((command, at) => startCli([command, "--config", config, "--http", `${probes[at]}`])),
  );
  for (const port of probes) {
    await eventually(async () => (await call(`http://127.0.0.1:${port}/readyz`)).json.natsDetail.includes("refused"));
  }
  await nats.process.start();
  for (const [at, program] of programs.entries()) {
    await program.printed(/"ready"/);
    const [, url] = /"url":"(.*?)"/.exec(program.output.stderr);
    const stream = await follow(`${url}${recordsPath(workspace)}?watch=true`);
    await stream.until("synced");
    expect((await call(`http://127.0.0.1:${probes[at]}/metrics`)).text).toContain(
      "contractbus_gateway_open_requests 1",
    );
  }
  for (const program of programs) expect(await program.stop()).toMatchObject({ code: 0 });
});
