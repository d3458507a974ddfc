// Installs the client outside the checkout, as a user would, and runs the README's code against the demo.
import { cp, readdir, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import { deadLinks } from "../docs/links.ts";
import { FENCE } from "../docs/pages.ts";
import { closedAfter, ROOT, startCli, startProgram, tempDirectory } from "../support/index.ts";
import { mustRun, PYTHON_CLIENT, pythonWithClient } from "./toolchain.ts";

const readme = await readFile(join(PYTHON_CLIENT, "README.md"), "utf8");
const [worker, declared] = [...readme.matchAll(FENCE)].flatMap(([, , language, code]) =>
  language === "python" ? [code] : [],
);

/** A hook sets variables that would point git at the checkout. */
const env = Object.fromEntries(
  Object.keys(process.env).flatMap((name) => (/^GIT_/.test(name) ? [[name, undefined]] : [])),
);
const demo = await startCli(["demo"], { env: { TMPDIR: await tempDirectory() } });
const uv = join(await pythonWithClient(), "../uv");

const ORIGINS = {
  async wheel() {
    const folder = await tempDirectory();
    await mustRun(uv, ["build", "--no-build-isolation", "--python", ".venv", "--out-dir", folder], {
      cwd: PYTHON_CLIENT,
    });
    return join(
      folder,
      (await readdir(folder)).find((name) => name.endsWith(".whl")),
    );
  },
  /** The repository holds the working tree, uncommitted changes and all. */
  async git() {
    const cwd = await tempDirectory();
    const filter = (path: string) => !/^(\.|__pycache__$)/.test(basename(path));
    await cp(PYTHON_CLIENT, join(cwd, "clients/python"), { recursive: true, filter });
    const settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
    for (const command of ["init", "add --all", "commit --message=copy"]) {
      await mustRun("git", [...settings, ...command.split(" ")], { cwd, env });
    }
    return `git+file://${cwd}#subdirectory=clients/python`;
  },
};

async function installedFrom(origin: () => Promise<string>) {
  const cwd = await tempDirectory();
  await mustRun("python3", ["-m", "venv", "--without-pip", "venv"], { cwd });
  const pinned = ["--constraints", join(PYTHON_CLIENT, "requirements.txt")];
  await mustRun(uv, ["pip", "install", "--python", "venv", ...pinned, await origin()], { cwd, env });
  return { cwd, python: join(cwd, "venv/bin/python") };
}

const [wheel, git] = await Promise.all(Object.values(ORIGINS).map(installedFrom));
const [, servers] = await demo.printed(/Your turn.*?(nats:\/\/[\d.:]+).*Ctrl-C stops everything/s, 110_000);
const { events } = closedAfter(await connect({ servers })).workspace("demo/studio");

const start = ({ python, cwd }, code: string) =>
  startProgram(python, ["-u", "-c", code], { cwd, env: { CONTRACTBUS_NATS: servers } });

test.each([
  ["a wheel", wheel, "from-wheel"],
  ["a git URL", git, "from-git"],
])("installed from %s, the README's worker runs against the demo", async (_, installed, name) => {
  const files = await readdir(join(installed.cwd, "venv/lib"), { recursive: true });
  expect(files.filter((file) => file.endsWith("site-packages/contractbus/py.typed"))).toHaveLength(1);

  await events.create({ name, spec: {} });
  const running = start(installed, worker);
  await running.printed(new RegExp(`received ${name}`));
  await events.waitFor((change) => change.name === name && change.event?.status?.phase === "Received");
  expect(running.output.stderr).toBe("");
  // Ctrl-C makes it leave its group, so the next member gets its record at once.
  expect((await running.stop("SIGINT")).stderr).toMatch(/KeyboardInterrupt\n$/);
});

test("the README's declared topic is read from the demo", async () => {
  const program = `import asyncio, os, contractbus, pydantic
async def main():
  async with contractbus.connect(os.environ["CONTRACTBUS_NATS"]) as bus:
${declared.replace(/^/gm, "    ")}
asyncio.run(main())`;
  const { stdout, stderr } = await start(wheel, program).finished;
  expect(stderr).toBe("");
  expect(stdout.split("\n")).toEqual(expect.arrayContaining(["web-1 Pending node-a", "web-2 Pending node-b"]));
});

test("the README's links lead somewhere", async () => {
  expect(await deadLinks(ROOT, "clients/python/README.md")).toEqual([]);
});
