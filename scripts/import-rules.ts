// Which part of the source may import which. Biome enforces it, from the file that `npm run generate` makes of this.
const BASE = ["api", "internal/async", "internal/input", "internal/kinds", "internal/runtime"];
const NATS = [...BASE, "internal/remote", "@nats-io", "internal/nats/connection", "internal/nats/stream"];
const READING = [...NATS, "internal/nats/election/lease-bucket.ts", "internal/nats/subscribe"];
const LEADING = [...NATS, "internal/nats/election", "internal/nats/election/lease-bucket.ts"];
const PUBLISHING = [...LEADING, "internal/nats/groups", "internal/nats/integrity", "internal/nats/publish"];
const VIEWS = [...BASE, "internal/reader", "internal/topics/*/views"];
const TOPICS = [...VIEWS, "internal/topics"];
const POLLERS = [...TOPICS, "internal/topics/*/poller", "internal/kube"];
const CLIENT = [...READING, ...VIEWS, "internal/nats/groups", "src/client"];
const SETTINGS = [...POLLERS, ...NATS, "src/settings"];
const SERVER = [
  ...SETTINGS,
  ...CLIENT,
  ...PUBLISHING,
  "internal/nats/commands",
  "internal/nats/requests",
  "internal/nats/services",
  "internal/nats/dispatch",
  "internal/nats/admin",
  "src/server",
];

/** A part within another comes after it. `src/cli` may import everything. */
export const MAY_IMPORT: Readonly<Record<string, readonly string[]>> = {
  api: [],
  "internal/async": [],
  "internal/input": ["api", "internal/async"],
  "internal/kinds": ["api"],
  "internal/runtime": BASE,
  "internal/reader": BASE,
  "internal/remote": BASE,
  "internal/kube": [...BASE, "@kubernetes"],
  "internal/topics": BASE,
  "internal/topics/*/views": VIEWS,
  "internal/topics/*/poller": POLLERS,
  "internal/nats/connection": [...BASE, "internal/remote", "@nats-io"],
  "internal/nats/stream": NATS,
  "internal/nats/election": LEADING,
  "internal/nats/election/lease-bucket.ts": NATS,
  "internal/nats/subscribe": READING,
  "internal/nats/groups": READING,
  "internal/nats/requests": NATS,
  "internal/nats/commands": [...READING, "internal/nats/requests"],
  "internal/nats/integrity": LEADING,
  "internal/nats/publish": PUBLISHING,
  "internal/nats/services": [...PUBLISHING, "internal/nats/requests"],
  "internal/nats/dispatch": [...PUBLISHING, "internal/nats/requests"],
  "internal/nats/admin": [...PUBLISHING, "internal/nats/services"],
  "internal/local-servers": ["internal/async"],
  "src/client": CLIENT,
  "src/browser": [...VIEWS, "internal/remote", "src/client"],
  "src/testing": [...TOPICS, "src/client"],
  "src/settings": SETTINGS,
  "src/server": SERVER,
  "src/doctor": [...SERVER, "@kubernetes"],
  "src/tables": [...BASE, "internal/topics"],
  "src/console": [...BASE, "internal/remote", "src/browser", "src/tables"],
  "src/gateway": [...SERVER, "@kubernetes", "src/tables"],
};

/** A relative import may leave out the folders above a part, so a part is known by its own name. */
function patternOf(part: string): string {
  if (part.startsWith("@")) return `${part}/**`;
  return `**/${part.split("/").at(-1)}${part.endsWith(".ts") ? "" : "/**"}`;
}

export function importRules(): object {
  const parts = [...Object.keys(MAY_IMPORT), "src/cli", "@nats-io", "@kubernetes"];
  const overrides = Object.entries(MAY_IMPORT).map(([part, allowed]) => {
    // The last pattern that matches decides, and one that begins with `!` allows.
    const group = parts.map((other) => (other === part || allowed.includes(other) ? "!" : "") + patternOf(other));
    group.push("../**/src/index.ts", ...(part.startsWith("src/") ? ["../index.ts", "../../index.ts"] : []));
    const patterns = [{ group, message: `${part} may not import this: see scripts/import-rules.ts` }];
    const style = { noRestrictedImports: { level: "error", options: { patterns } } };
    return { includes: [part.endsWith(".ts") ? part : `${part}/**`], linter: { rules: { style } } };
  });
  return { overrides };
}
