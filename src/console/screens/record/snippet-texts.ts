// Commands and code that read one record. None holds the token. No I/O.
import { GATEWAY_API } from "../../../../api/gateway.ts";
import type { NamedRecord } from "../../../../api/groups.ts";
import { isBuiltIn } from "../../../../api/topics.ts";
import { printable } from "../../../tables/words.ts";

interface Target extends NamedRecord {
  /** The name, after its kind in a topic that has several. */
  readonly id: string;
  readonly url: string;
  readonly needsToken: boolean;
}

export function snippetsOf(target: Target): [title: string, text: string][] {
  return [
    ["curl", curl(target)],
    ["kubectl", kubectl(target)],
    ["TypeScript", typescript(target)],
  ];
}

function curl({ url, workspace, topic, name, needsToken }: Target): string {
  const path = [workspace, topic, name].map(encodeURIComponent).join("/");
  return `curl -s ${needsToken ? '-H "Authorization: Bearer $TOKEN" ' : ""}${quoted(`${url}/v1/workspaces/${path}`)}`;
}

function kubectl({ url, workspace, topic, name, id, needsToken }: Target): string {
  const [cluster = "", namespace] = workspace.split("/");
  const object = topic === "cache" ? id.replace(/^(.*?)\//, (_, kind) => `${kind.toLowerCase()}.`) : name;
  return [
    `kubectl --server ${quoted(`${url}/clusters/${cluster}`)}`,
    ...(needsToken ? ['--token "$TOKEN"'] : []),
    ...(namespace ? [`-n ${quoted(namespace)}`] : []),
    `get ${quoted(`${topic}.${GATEWAY_API.group}/${object}`)} -o yaml`,
  ].join(" ");
}

function typescript({ url, workspace, topic, name, needsToken }: Target): string {
  const reader = isBuiltIn(topic) ? topic : `topic(${literal(topic)})`;
  return [
    'import { connect } from "contractbus/client";',
    "",
    `const bus = await connect({ servers: ${literal(url)}${needsToken ? ", token: process.env.TOKEN" : ""} });`,
    `console.log(await bus.workspace(${literal(workspace)}).${reader}.get(${literal(name)}));`,
    "await bus.close();",
  ].join("\n");
}

function literal(text: string): string {
  return printable(JSON.stringify(text));
}

/**
 * One word of a shell. A control character, which could end a paste early, is written out. A backslash goes outside
 * the quotes, since fish takes it for an escape within them.
 */
function quoted(text: string): string {
  return /^[\w./:%-]+$/.test(text) ? text : `'${printable(text).replace(/['\\]/g, "'\\$&'")}'`;
}
