import { expect, test } from "vitest";
import { busOptionsOf, readSettings } from "../../src/settings/read.ts";
import { SETTINGS } from "../../src/settings/schema.ts";
import { tempFile } from "../support/index.ts";

const optionsOf = (flags, env = {}) => busOptionsOf(readSettings(SETTINGS, flags, env));

test.each([
  ["128MiB", 134_217_728],
  ["128Mi", 134_217_728],
  [" 128 mib ", 134_217_728],
  ["1GB", 1_000_000_000],
  ["2M", 2_000_000],
  ["1.5 GiB", 1_610_612_736],
  ["1048576", 1_048_576],
  ["1048576 bytes", 1_048_576],
])("the size %j is %i bytes", (streamMaxBytes, bytes) => {
  expect(optionsOf({ streamMaxBytes }).streamMaxBytes).toBe(bytes);
});

test.each([
  [{ streamMaxBytes: "128" }, "--stream-max-bytes must be at least 1 MiB"],
  [{ streamMaxBytes: "1,5GiB" }, "--stream-max-bytes must be a size"],
  [{ streamMaxBytes: "-1" }, "--stream-max-bytes must be a size"],
  [{ streamMaxBytes: "9PiB" }, "under 8 PiB"],
  [{ jsDomain: "hub.eu" }, "--js-domain must be a JetStream domain's name"],
])("%j is refused", (flags, message) => {
  expect(() => optionsOf(flags)).toThrow(message);
});

test("the domain and TLS-first reach the options for NATS", () => {
  expect(optionsOf({ tlsFirst: true }, { CONTRACTBUS_JS_DOMAIN: "hub" }).nats).toMatchObject({
    tlsFirst: true,
    jsDomain: "hub",
  });
});

test.each([
  ["creds: /a", { CONTRACTBUS_TOKEN: "t" }, {}, { creds: "/a", token: "t" }],
  ["", { CONTRACTBUS_TOKEN: "t" }, { creds: "/a" }, { creds: "/a", token: "t" }],
  ["user: u", { CONTRACTBUS_PASSWORD: "p" }, { nkey: "/n" }, { nkey: "/n", user: "u", password: "p" }],
  ["creds: /a", {}, { token: "t" }, { token: "t" }],
  ["nkey: /n", { CONTRACTBUS_TOKEN: "t" }, {}, { token: "t" }],
  ["creds: /a\ntoken: t", { CONTRACTBUS_NKEY: "/n" }, {}, { nkey: "/n", token: "t" }],
])("the file %j, the variables %j and the flags %j log in with %j", async (file, env, flags, login) => {
  expect(readSettings(SETTINGS, { config: await tempFile("bus.yaml", file), ...flags }, env)).toEqual(login);
});
