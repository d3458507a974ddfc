import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { afterAll, describe, expect, it } from "vitest";
import { UsageError } from "../../api/errors.ts";
import { optionsChecker } from "../../internal/input/option-rules.ts";
import { NATS_RULES } from "../../internal/nats/connection/options.ts";
import { OPTION_RULES } from "../../src/settings/options.ts";
import { busOptionsOf, mistypedVariables, readSettings } from "../../src/settings/read.ts";
import { SETTINGS } from "../../src/settings/schema.ts";

const directory = mkdtempSync(join(tmpdir(), "contractbus-settings-"));
const config = join(directory, "bus.yaml");
afterAll(() => rmSync(directory, { recursive: true }));

const read = (flags = {}, env = {}) => readSettings(SETTINGS, flags, env);

function fromFile(content, flags = {}, env = {}) {
  writeFileSync(config, content);
  return read({ config, ...flags }, env);
}

function refusal(attempt) {
  try {
    attempt();
  } catch (error) {
    expect(error).toBeInstanceOf(UsageError);
    return error.message.replace(config, "bus.yaml");
  }
  throw new Error("it was accepted");
}

describe("settings", () => {
  it("prefer a flag to a variable, and a variable to the file", () => {
    const settings = fromFile(
      "bus: file\nleaseTtl: 3s\ngoneTtl: 1h\ntopics: [events, cache]",
      { bus: "flag" },
      {
        CONTRACTBUS_BUS: "variable",
        CONTRACTBUS_LEASE_TTL: "4s",
        CONTRACTBUS_TOPICS: "workers",
        CONTRACTBUS_GONE_TTL: "",
      },
    );
    expect(settings).toEqual({ bus: "flag", leaseTtl: 4_000, goneTtl: 3_600_000, topics: ["workers"] });
  });

  it("let a stronger way to log in replace a weaker one, and a user and a password come from two places", () => {
    expect(fromFile("creds: a.creds", { user: "me" }, { CONTRACTBUS_PASSWORD: "pw\n" })).toEqual({
      user: "me",
      password: "pw",
    });
    expect(fromFile("user: me\npassword: pw", { token: "t" })).toEqual({ token: "t" });
  });

  it("reach every option of the library", () => {
    const { nats: _, ...set } = busOptionsOf(Object.fromEntries(Object.keys(SETTINGS).map((key) => [key, "set"])));
    const options = Object.keys(set);
    expect([...options, "nats", "logger"].sort()).toEqual(Object.keys(OPTION_RULES).sort());
    expect(Object.keys(busOptionsOf({}).nats).sort()).toEqual(Object.keys(NATS_RULES).sort());
  });

  it("have defaults that they would accept if written out", () => {
    const defaults = Object.entries(SETTINGS).flatMap(([key, { byDefault }]) => (byDefault ? [[key, byDefault]] : []));
    const options = busOptionsOf(read(Object.fromEntries(defaults)));
    expect(options).toMatchObject({ watchTimeoutMs: 60_000, topics: ["events", "contracts"], streamReplicas: 1 });
    optionsChecker(OPTION_RULES)(options);
  });

  it.each([
    ["1500ms", 1_500],
    ["90s", 90_000],
    ["1m30s", 90_000],
    ["1h 15m", 4_500_000],
    ["1.5H", 5_400_000],
    [" 2 days ", 172_800_000],
    ["30 min", 1_800_000],
  ])("read the duration %j", (goneTtl, ms) => {
    expect(read({ goneTtl })).toEqual({ goneTtl: ms });
  });

  it.each(["60", "", "-5s", "5s later", "1,5h", "5 fortnights"])("refuse the duration %j", (goneTtl) => {
    expect(refusal(() => read({ goneTtl }))).toMatch(/^--gone-ttl must be a duration with a unit/);
  });

  it.each([
    ["0.0.0.0:8080", { host: "0.0.0.0", port: 8080 }],
    [":8080", { host: undefined, port: 8080 }],
    ["8080", { host: "127.0.0.1", port: 8080 }],
    ["[::1]:0", { host: "::1", port: 0 }],
    ["off", "off"],
  ])("read the address %j", (http, address) => {
    expect(read({ http }).http).toEqual(address);
  });

  it("split lists at commas, but keep one --context whole", () => {
    expect(
      read({ topics: ["events, workers", "cache"], context: ["a,b=c"] }, { CONTRACTBUS_WORKSPACES: "a/*,b" }),
    ).toEqual({
      topics: ["events", "workers", "cache"],
      context: ["a,b=c"],
      workspaces: ["a/*", "b"],
    });
    expect(read({}, { CONTRACTBUS_CONTEXT: "a=x, b=y" }).context).toEqual(["a=x", "b=y"]);
  });

  it.each([
    [{ topics: ["evnts"] }, {}, '--topics cannot be "evnts": did you mean events?'],
    [{ workspaces: [""] }, {}, "--workspaces must not be empty"],
    [{ http: "localhost" }, {}, "--http must be HOST:PORT"],
    [{ http: ":70000" }, {}, "--http must be HOST:PORT"],
    [{ contractFields: ["vmAddress"] }, {}, '--contract-fields is wrong: "vmAddress" is not a contract field'],
    [{ inboxPrefix: "mine" }, {}, "--inbox-prefix must be _INBOX or a subject under it"],
    [{}, { CONTRACTBUS_LEASE_TTL: "1ms" }, "CONTRACTBUS_LEASE_TTL must be from 500ms to 24h"],
    [{}, { CONTRACTBUS_ALLOW_WRITES: "maybe" }, "CONTRACTBUS_ALLOW_WRITES must be true or false"],
    [{}, { CONTRACTBUS_CONFIG: "/no/such.yaml" }, "/no/such.yaml: there is no such file"],
  ])("name what is wrong in %j %j", (flags, env, message) => {
    expect(refusal(() => read(flags, env))).toContain(message);
  });

  it("ignore what Kubernetes injects, and point out a mistyped variable", () => {
    const env = {
      CONTRACTBUS_PORT: "tcp://10.0.0.1:9464",
      CONTRACTBUS_PORT_9464_TCP_ADDR: "10.0.0.1",
      CONTRACTBUS_SERVICE_HOST: "10.0.0.1",
      CONTRACTBUS_SERVICE_PORT_HTTP: "9464",
      CONTRACTBUS_NATS_PORT: "tcp://10.0.0.2:4222",
      CONTRACTBUS_MOONCAKE_HTTP_PORT: "tcp://10.0.0.3:9003",
      CONTRACTBUS_NATS_URL: "nats://127.0.0.1:4222",
    };
    expect(read({}, env)).toEqual({});
    expect(mistypedVariables(env)).toEqual([{ name: "CONTRACTBUS_NATS_URL", meant: "CONTRACTBUS_NATS" }]);
  });
});

describe("a settings file", () => {
  const yaml = "# zürich\nclusterName: zürich\nstreamReplicas: 3\nallowWrites: true\ntopics:\n  - events\n  - cache\n";
  const json =
    '{\n\t"clusterName": "zürich",\n\t"streamReplicas": 3,\n\t"allowWrites": true,\n\t"topics": ["events", "cache"]\n}';

  it.each([
    ["YAML", yaml],
    ["JSON", json],
    ["a byte-order mark", `\ufeff${json}`],
    ["CRLF", yaml.replaceAll("\n", "\r\n")],
    ["CR", yaml.replaceAll("\n", "\r")],
    ["UTF-16LE", Buffer.from(`\ufeff${yaml}`, "utf16le")],
    ["UTF-16BE", Buffer.from(`\ufeff${yaml}`, "utf16le").swap16()],
    ["UTF-16 with no mark", Buffer.from(json, "utf16le")],
    ["UTF-16BE with no mark", Buffer.from(yaml, "utf16le").swap16()],
    ["Latin-1 in a comment", Buffer.concat([Buffer.from("# café\n", "latin1"), Buffer.from(yaml)])],
    ["Latin-1 in a JSON comment", Buffer.concat([Buffer.from("/* é */ // é\n", "latin1"), Buffer.from(json)])],
    ["JSON with comments", `// ours\n${json.replace("3,", "3, // odd\n/* all\nof it */").replace("]", ",],")}`],
    ["quoted numbers and switches", yaml.replace("3", '"3"').replace("true", "'Yes'")],
    ["the flags' spelling", yaml.replace("clusterName", "cluster-name").replace("allowWrites", "--allow-writes")],
    ["a code fence and no-break spaces", `\`\`\`yaml\n${yaml.replaceAll(" ", "\u00a0")}\`\`\`\n`],
    ["empty keys", `---\n${yaml}kubeconfig:\ntoken: null\nbus: ""\n`],
  ])("is read with %s", (_, content) => {
    expect(fromFile(content)).toEqual({
      clusterName: "zürich",
      streamReplicas: 3,
      allowWrites: true,
      topics: ["events", "cache"],
    });
  });

  it.each([
    ["YAML", yaml],
    ["JSON", json],
  ])("in %s is refused if a value is in a legacy code page", (_, content) => {
    expect(refusal(() => fromFile(Buffer.from(content, "latin1")))).toBe(
      "bus.yaml, line 2: a key or value is not UTF-8 or UTF-16 text; save the file as UTF-8",
    );
  });

  it("keeps a replacement character that is written in UTF-8", () => {
    expect(fromFile("password: a\ufffd")).toEqual({ password: "a\ufffd" });
  });

  it("is not unpacked", () => {
    expect(refusal(() => fromFile(gzipSync(yaml)))).toContain(
      "bus.yaml, line 1: a key or value is not UTF-8 or UTF-16 text",
    );
  });

  it("keeps its line numbers after a comment of several lines", () => {
    expect(refusal(() => fromFile('{ /* a\nb\n*/ // c\n"leaseTtl": 1 }'))).toContain("bus.yaml, line 4: leaseTtl");
  });

  it("may be empty", () => {
    expect(fromFile("# nothing yet\n")).toEqual({});
  });

  it("keeps text that looks like a number, a switch or a comment", () => {
    expect(fromFile("password: 0123\nclusterName: 1e3\nuser: no")).toEqual({
      password: "0123",
      clusterName: "1e3",
      user: "no",
    });
    expect(fromFile('{ nats: nats://a:1, "token": "a//b/*c*/" }')).toEqual({
      nats: ["nats://a:1"],
      token: "a//b/*c*/",
    });
  });

  it("has paths that are relative to it, unlike a flag's", () => {
    const content =
      "creds: a.creds\ntlsCa: ~/ca.pem\nsources:\n- { kubeconfig: k/one, kcp-export: x, namespaces: 'a,b' }";
    expect(fromFile(content, { tlsKey: "key.pem" })).toEqual({
      creds: join(directory, "a.creds"),
      tlsCa: join(homedir(), "ca.pem"),
      tlsKey: resolve("key.pem"),
      sources: [{ kubeconfig: join(directory, "k/one"), kcpExport: "x", namespaces: ["a", "b"] }],
    });
  });

  it.each([
    ["bus: a\nleaseTll: 5s", 'bus.yaml, line 2: the file has the unknown key "leaseTll": did you mean leaseTtl?'],
    ["sources:\n- context: a\n  aliass: b", 'line 3: sources[0] has the unknown key "aliass": did you mean alias?'],
    ["bus: a\n\nwatchTimeout: 60", "bus.yaml, line 3: watchTimeout must be a duration with a unit"],
    ["leaseTtl: 5s\nlease-ttl: 6s", "bus.yaml, line 2: leaseTtl is given twice"],
    ["topics:\n\t- events", "bus.yaml, line 2: a tab is used to indent"],
    ["- events", "bus.yaml: the file must be a mapping"],
    ["apiVersion: v1\nkind: Config", "bus.yaml is a kubeconfig"],
  ])("says where %j is wrong", (content, message) => {
    expect(refusal(() => fromFile(content))).toContain(message);
  });

  it.each([
    "password: *hunter2",
    "password: !hunter2",
    "password: &hunter2",
    "password: @hunter2",
    'password: "hunter2',
    'password: "\\qhunter2"',
    "password: [hunter2]",
    "password: a: hunter2",
    "{ password:hunter2 }",
    "password=hunter2",
    "user: a\npassword hunter2\nbus: b",
  ])("is refused without quoting the secret in %j", (content) => {
    expect(refusal(() => fromFile(content))).not.toContain("hunter2");
  });
});

describe("the library's options", () => {
  it("may be undefined, a predicate or a single value", () => {
    const options = {
      topics: undefined,
      workspaces: () => true,
      contractFields: "all",
      nats: { servers: "a", tls: true },
    };
    expect(() => optionsChecker(OPTION_RULES)(options)).not.toThrow();
  });

  it.each([
    [{ kubeConfig: "x" }, 'options has the unknown key "kubeConfig": did you mean kubeconfig?'],
    [{ leaseTtlMs: Number.NaN }, "options.leaseTtlMs must be a number of milliseconds"],
    [{ watchTimeoutMs: 60 }, "options.watchTimeoutMs must be from 1s to 24h"],
    [{ topics: [] }, "options.topics must name a topic"],
    [{ vllmSelector: "app in x" }, "options.vllmSelector is wrong: at position 8, expected values in"],
    [{ workspaces: "a" }, "options.workspaces must be a list"],
    [{ nats: { tls: { ca: "x" } } }, 'options.nats.tls has the unknown key "ca"'],
    [{ sources: [{}, { namespaces: ["Team A"] }] }, "options.sources[1].namespaces[0] must be a namespace's name"],
  ])("are refused as %j", (options, message) => {
    expect(refusal(() => optionsChecker(OPTION_RULES)(options))).toContain(message);
  });
});
