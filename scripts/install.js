// Installs the dependencies in a new clone. It is plain JavaScript because it runs before there are any.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const root = new URL("..", import.meta.url);
const readJson = (path) => JSON.parse(readFileSync(new URL(path, root), "utf8"));
const { engines, dependencies, devDependencies } = readJson("package.json");
const { packages: locked } = readJson("package-lock.json");

const oldestNode = engines.node.replace(">=", "");
if (process.versions.node.localeCompare(oldestNode, "en", { numeric: true }) < 0) {
  console.error(`contractbus needs Node ${oldestNode} or later, and this is ${process.versions.node}.`);
  process.exit(1);
}

function isInstalled(name) {
  const manifest = `node_modules/${name}/package.json`;
  return existsSync(new URL(manifest, root)) && readJson(manifest).version === locked[`node_modules/${name}`]?.version;
}

if (!Object.keys({ ...dependencies, ...devDependencies }).every(isInstalled)) {
  console.error("Installing the dependencies");
  const { status } = spawnSync("npm", ["ci", "--include=dev", "--ignore-scripts"], { cwd: root, stdio: "inherit" });
  process.exit(status ?? 1);
}
