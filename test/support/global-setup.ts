// What all test files share is made here, once, when the first of them asks. Tests that ask for nothing pay nothing.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import type { TestProject } from "vitest/node";
import { contractCrds, type Scope } from "../../api/crds.ts";
import { type LocalApiServer, startApiServer } from "../../internal/local-servers/api-server.ts";
import { temporaryDirectory } from "../../internal/local-servers/leftovers.ts";
import { bundleCli } from "./bundle-cli.ts";

declare module "vitest" {
  interface ProvidedContext {
    sharedSocket: string;
  }
}

export default async function setup(project: TestProject) {
  // The servers are Go programs, which use less CPU if they collect garbage less often.
  process.env.GOGC ??= "400";
  const started: LocalApiServer[] = [];
  const made = new Map<string, Promise<unknown>>();

  async function apiServer(name: string, scope: Scope) {
    const server = await startApiServer({ name });
    started.push(server);
    await Promise.all(contractCrds(scope).map((crd) => server.admin.installCrd(crd)));
    return { name, port: server.port, access: server.access, kubeconfig: server.kubeconfig };
  }

  const makers: Record<string, () => Promise<unknown>> = {
    "/Namespaced": () => apiServer("shared", "Namespaced"),
    "/Cluster": () => apiServer("whole", "Cluster"),
    "/dist": () => promisify(execFile)("node_modules/.bin/tsc", ["--noCheck"], { cwd: project.config.root }),
    "/cli": () => make("/dist").then(() => bundleCli(join(project.config.root, "dist"), bundle.path)),
    "/console": () =>
      promisify(execFile)("node_modules/.bin/vite", ["build", "src/console"], { cwd: project.config.root }),
  };

  function make(name: string): Promise<unknown> {
    if (!made.has(name)) made.set(name, makers[name]());
    return made.get(name);
  }

  const directory = await temporaryDirectory("tests");
  const cache = join(project.config.root, "node_modules/.cache");
  await mkdir(cache, { recursive: true });
  const bundle = await temporaryDirectory("cli", cache);
  const socket = join(directory.path, "socket");
  const desk = createServer(async ({ url = "" }, response) => {
    try {
      response.end(JSON.stringify({ value: await make(url) }));
    } catch (error) {
      response.end(JSON.stringify({ failure: `${error}\n${(error as { stdout?: string }).stdout ?? ""}` }));
    }
  });
  await once(desk.listen(socket), "listening");
  project.provide("sharedSocket", socket);
  project.onTestsRerun(() => {
    for (const build of ["/dist", "/cli", "/console"]) made.delete(build);
  });

  return async () => {
    desk.close();
    await Promise.allSettled(made.values());
    await Promise.all(started.map((server) => server.close()));
    await Promise.all([directory.remove(), bundle.remove()]);
  };
}
