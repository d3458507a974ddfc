import { flagOf, GATEWAY_SECTIONS, SETTING_SECTIONS, type Setting, SOURCE_KEYS } from "../src/settings/schema.ts";

const INTRODUCTION = `<!-- Generated from src/settings/options.ts by \`npm run generate\`. -->
# Settings

Each setting of \`contractbus serve\` and \`gateway\` is a flag (\`--lease-ttl\`), a variable (\`CONTRACTBUS_LEASE_TTL\`), and a
key (\`leaseTtl\` or \`lease-ttl\`) of the YAML or JSON file that \`--config\` or \`CONTRACTBUS_CONFIG\` names. A flag beats a
variable, and a variable beats the file.

\`\`\`yaml
nats: nats://nats.example.com:4222
creds: secrets/bus.creds
topics: [events, contracts, workers]
leaseTtl: 15s
sources:
  - { kubeconfig: clusters.yaml, context: eu-prod, alias: eu-1 }
  - { kubeconfig: kcp.yaml, kcpExport: contracts }
\`\`\`

- A duration needs a unit: \`500ms\`, \`1m30s\`. A size is \`128MiB\`, \`1GB\`, or a number of bytes.
- A switch is turned off by \`--no-allow-writes\`, or by the value \`false\`.
- For a setting marked …, repeat the flag or write a list. Commas separate too, except in the flags \`--context\` and
  \`--cache-snapshot-url\`. A list replaces a weaker one whole.
- A path in a file is relative to that file, and \`~\` is the home directory.
- An empty value counts as unset. An unknown key is an error, and an unknown variable is ignored. So are the variables
  that Kubernetes adds for Services, such as \`CONTRACTBUS_PORT\`.

The file is UTF-8 or UTF-16, and JSON may have comments. It may be up to 1 MiB long, and an error names any other limit
that it passes. For your editor, name [its JSON Schema](settings.schema.json) in a \`$schema\` key. The schema also describes
the keys of [\`declare\`](topics.md).`;

/** The text of docs/settings.md. */
export function settingsPage(): string {
  const Gateway = { ...GATEWAY_SECTIONS.Gateway, ...SETTING_SECTIONS.Gateway };
  const sections = Object.entries({ ...SETTING_SECTIONS, Gateway }).map(([heading, settings]) =>
    section(heading, ["Flag", "Default", "Meaning"], Object.entries(settings).map(settingRow)),
  );
  const sourceRows = Object.entries(SOURCE_KEYS).map(([key, { help }]) => [code(key), help]);
  const sources = section("Keys of each of `sources`", ["Key", "Meaning"], sourceRows);
  return `${[INTRODUCTION, ...sections, sources].join("\n\n")}\n`;
}

function settingRow([key, { placeholder, repeats, fileOnly, byDefault, help }]: [string, Setting]): string[] {
  const flag = `${code([flagOf(key), placeholder].join(" ").trim())}${repeats ? " …" : ""}`;
  return [fileOnly ? `${code(key)} (file only)` : flag, byDefault ? code(byDefault) : "", help];
}

function section(heading: string, columns: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [`## ${heading}\n`, line(columns), `|${"---|".repeat(columns.length)}`, ...rows.map(line)].join("\n");
}

function code(text: string): string {
  return `\`${text}\``;
}
