import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { pathOf } from "../child.ts";
import { buildWithGo, type LANGUAGES } from "../contenders.ts";
import { withGateway } from "../gateway.ts";
import { Input, workspaceOf } from "../input.ts";
import type { Scenario } from "../scenario.ts";
import { whileServed } from "../trial.ts";

const run = promisify(execFile);

/** Each language's command, which takes a server and a workspace. */
async function replayPrograms(): Promise<[(typeof LANGUAGES)[number], string, ...string[]][]> {
  const python = (path: string) => pathOf(`../../clients/python/${path}`);
  await run(python("environment"));
  const go = await buildWithGo("./internal/replay", "go-replay", pathOf("../../clients/go"));
  return [
    ["TypeScript", process.execPath, pathOf("probes/replay.js")],
    ...(go ? [["Go", go] as ["Go", string]] : []),
    ["Python", python(".venv/bin/python"), python("tests/replay.py")],
  ];
}

/**
 * A new process of each language watches one workspace of 50,000 events until `synced`, and decodes each into its
 * client's own type. Connecting is not timed, and the records are only counted.
 */
export const clients: Scenario = async (bench) => {
  const programs = await replayPrograms();
  const input = new Input({ workspaces: 1, contracts: bench.sized(500), events: 100 });
  const workspace = workspaceOf(input.events[0].namespace);
  await whileServed(bench, input, ({ stream }) =>
    withGateway(bench, { natsUrl: stream.server.url }, async (_, gatewayUrl) => {
      const servers = [["natsReplay", stream.server.url] as const, ["gatewayReplay", gatewayUrl] as const];
      // The first reader finds the leader and the gateway unprepared, so that round is not recorded.
      for (let round = 0; round <= bench.rounds; round++) {
        for (const [measure, server] of servers) {
          for (const [language, program, ...args] of programs) {
            const { records, seconds } = JSON.parse((await run(program, [...args, server, workspace])).stdout);
            assert.equal(records, input.events.length);
            if (round > 0) bench.record(measure, language, records / seconds);
          }
        }
      }
    }),
  );
};
