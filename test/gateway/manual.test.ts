// Runs each command of docs/gateway.md as it is printed, but for the ports and the namespace.
import { chmod, copyFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { GATEWAY_LIMITS } from "../../api/gateway.ts";
import { WATCH_LIMITS } from "../../api/watch.ts";
import { REVIEW_RATE, UNKNOWN_TOKEN_RATE } from "../../src/gateway/auth/kubernetes/auth.ts";
import { createBus } from "../../src/index.ts";
import { certificateFiles } from "../client/servers.ts";
import { PAGES } from "../docs/pages.ts";
import {
  aContract,
  anEvent,
  builtPackage,
  closedAfter,
  findProgram,
  freePort,
  freshWorkspace,
  privateNats,
  startProgram,
  tempDirectory,
} from "../support/index.ts";

const { blocks, prose } = PAGES.find(({ path }) => path === "docs/gateway.md");

/** `…` stands for any text, and the columns of a table may be of any width. */
function patternOf(lines: string[]): RegExp {
  const literal = (line: string) => line.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
  return new RegExp(lines.map((line) => literal(line).replace(/ ?… ?/g, ".*").replace(/ +/g, " +")).join("[^]*"));
}

test("each command prints what the page shows", async () => {
  const [{ kubeconfig, namespace, admin }, nats] = await Promise.all([freshWorkspace(), privateNats()]);
  await admin.create(aContract("render-07", { status: { phase: "Held" } }));
  await admin.create(anEvent("guest-key", "render-07", { metadata: { labels: { tier: "gold" } } }));
  const settings = { kubeconfig, clusterName: "eu-1", workspaces: [`eu-1/${namespace}`], allowWrites: true };
  await closedAfter(createBus({ ...settings, nats: { servers: nats.url } })).start();

  const cwd = await tempDirectory();
  const { certFile, keyFile } = await certificateFiles("gateway");
  await Promise.all([copyFile(certFile, join(cwd, "tls.crt")), copyFile(keyFile, join(cwd, "tls.key"))]);
  await writeFile(join(cwd, "tokens.yaml"), blocks.find(({ code }) => code.startsWith("# tokens.yaml")).code);
  const main = join(await builtPackage(), "src/cli/main.js");
  await writeFile(join(cwd, "contractbus"), `#!/bin/sh\nexec "${process.execPath}" "${main}" "$@"\n`);
  await chmod(join(cwd, "contractbus"), 0o755);
  const PATH = [cwd, dirname(await findProgram("kubectl")), process.env.PATH].join(":");
  const env = { PATH, HOME: cwd, CONTRACTBUS_NATS: nats.url, CONTRACTBUS_HTTP: "off" };

  const here = { ":8080": `:${await freePort()}`, ":8443": `:${await freePort()}`, "team-a": namespace };
  const typed = blocks.filter(({ language }) => language === "console").map(({ code }) => code);
  const steps = typed
    .join("")
    .replace(/:8080|:8443|team-a/g, (part) => here[part])
    .split(/^\$ /m)
    .slice(1);
  expect(steps.length).toBeGreaterThan(10);
  for (const step of steps) {
    const [command, ...shown] = step.trimEnd().split("\n");
    const program = startProgram("sh", ["-c", `exec ${command.replace(/ &$/, "")}`], { cwd, env });
    await program.printed(command.endsWith("&") ? /the gateway is listening/ : patternOf(shown));
  }
});

test("the table of limits has the source's figures", () => {
  const figures = Array.from(prose.split("| Limit |")[1].matchAll(/^\| .*? \| (.*?) \|/gm), ([, value]) =>
    Array.from(value.matchAll(/\d[\d,]*/g), ([digits]) => Number(digits.replaceAll(",", ""))),
  );
  const { streams, connections, largeBodies, requestMs, stalledMs } = GATEWAY_LIMITS;
  const rates = [UNKNOWN_TOKEN_RATE, REVIEW_RATE].flatMap(({ burst, perSecond }) => [burst, perSecond]);
  const times = [requestMs / 1_000, stalledMs / 1_000];
  expect(figures.flat()).toEqual([
    streams,
    connections,
    largeBodies,
    ...times,
    WATCH_LIMITS.selectors,
    WATCH_LIMITS.selectorsLength / 1_024,
    ...rates,
  ]);
});
