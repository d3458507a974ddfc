import {
  flagOf,
  GATEWAY_SECTIONS,
  JOIN_KEYS,
  SETTING_SECTIONS,
  type Setting,
  SOURCE_KEYS,
  TOPIC_KEYS,
  variableOf,
} from "../src/settings/schema.ts";

const INTRODUCTION = `<!-- Generated from src/settings/options.ts by \`npm run generate\`. -->
# Settings

Each setting of \`contractbus serve\` and \`gateway\` is a flag, a variable, and a key of the YAML or JSON file that \`--config\` or
\`CONTRACTBUS_CONFIG\` names. A flag beats a variable, and a variable beats the file. The other
[commands](cli.md) take the NATS settings in the same three ways. A stronger way to log in replaces a weaker one,
except where [the two go together](nats.md#logins).

\`\`\`yaml
nats: nats://nats.example.com:4222
creds: secrets/bus.creds
topics: [events, contracts, workers]
leaseTtl: 15s
sources:
  - { kubeconfig: clusters.yaml, context: eu-prod, alias: eu-1 }
  - { kubeconfig: kcp.yaml, kcpExport: contracts }
\`\`\`

| Kind of value | How to write it |
|---|---|
| Duration | With a unit: \`500ms\`, \`30s\`, \`1m30s\`, \`1.5h\`, \`2 days\`. A bare number is refused. |
| Size | \`128MiB\`, \`128Mi\`, \`1.5 GiB\`, \`1GB\`, or a number of bytes. \`MiB\` and \`Mi\` count in 1024s, \`MB\` and \`M\` in 1000s. |
| Switch | \`--allow-writes\`, \`--allow-writes=false\` or \`--no-allow-writes\`; elsewhere \`true\`, \`yes\`, \`on\`, \`1\` or their opposites. |
| Several (marked …) | Repeat the flag, separate with commas, or write a list in the file. One \`--context\` or \`--cache-snapshot-url\` flag is one item, commas and all. A list replaces a weaker one whole. |
| Path | In a file, relative to that file; elsewhere, to the working directory. \`~\` is the home directory. |

A key may also be spelt like its flag (\`lease-ttl\`). An empty key or variable counts as unset. An unknown key is an
error. An unknown variable is ignored, with a warning if it is close to a right one, and those that Kubernetes adds for
Services, such as \`CONTRACTBUS_PORT\`, are never read.

Editors can complete and check the file with [its JSON Schema](settings.schema.json), which knows each key in the
spelling of these tables. Name it in a \`$schema\` key, or in a \`# yaml-language-server: $schema=…\` comment. A running
\`serve\` [reads \`kind\` and \`declare\` again](topics.md#changing-topics) when the file changes.

A file may be UTF-8 or UTF-16, and JSON may have comments. A comment may also be in a legacy code page, but a key or
value in one is refused.

A file may have 1 MiB, 20,000 lines, 20,000 keys, values and marks, 10 levels of nesting and 200 aliases, none of them
within an anchored value. With its aliases written out and its lists split at commas, it may have 10,000 values, of up
to 65,536 characters each.`;

/** The text of docs/settings.md. */
export function settingsPage(): string {
  const Gateway = { ...GATEWAY_SECTIONS.Gateway, ...SETTING_SECTIONS.Gateway };
  const sections = Object.entries({ ...SETTING_SECTIONS, Gateway }).map(([heading, settings]) =>
    section(heading, ["Flag", "Variable", "Key", "Default", "Meaning"], Object.entries(settings).map(settingRow)),
  );
  const nested = { "each of `sources`": SOURCE_KEYS, "each topic in `declare`": TOPIC_KEYS, "each join": JOIN_KEYS };
  const keys = Object.entries(nested).map(([what, table]) =>
    section(
      `Keys of ${what}`,
      ["Key", "Meaning"],
      Object.entries(table).map(([key, { help }]) => [code(key), help]),
    ),
  );
  return `${[INTRODUCTION, ...sections, ...keys].join("\n\n")}\n`;
}

function settingRow([key, { placeholder, repeats, fileOnly, byDefault, help }]: [string, Setting]): string[] {
  const flag = `${code([flagOf(key), placeholder].join(" ").trim())}${repeats ? " …" : ""}`;
  const flagAndVariable = fileOnly ? ["", ""] : [flag, code(variableOf(key))];
  return [...flagAndVariable, code(key), byDefault ? code(byDefault) : "", help];
}

function section(heading: string, columns: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [`## ${heading}\n`, line(columns), `|${"---|".repeat(columns.length)}`, ...rows.map(line)].join("\n");
}

function code(text: string): string {
  return `\`${text}\``;
}
