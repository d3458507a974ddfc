import { once } from "node:events";
import { readdir } from "node:fs/promises";
import { connect } from "node:net";
import { expect, test } from "vitest";
import { sequelScript } from "../../src/cli/commands/demo/sequel-script.ts";
import { eventually, runCli, runProgram, startCli, startProgram, tempDirectory } from "../support/index.ts";

/** What one subscriber of the story was given, with single spaces. */
function linesOf(subscriber: string, story: string): string[] {
  const lines = story.split("\n").filter((line) => line.includes(` ${subscriber} │ `));
  return lines.map((line) => line.replace(/.*│ /, "").replace(/ +/g, " "));
}

test.concurrent("--once tells the story, ends, and leaves nothing behind", async () => {
  const TMPDIR = await tempDirectory();
  const { code, stdout, stderr } = await runCli(["demo", "--once"], { env: { TMPDIR } });
  expect(code, stderr).toBe(0);
  expect(await readdir(TMPDIR)).toEqual([]);

  expect(linesOf("dashboard", stdout)).toEqual(
    expect.arrayContaining([
      "demo/lab train-key train-02 Received Held",
      "demo/studio ssh-offer render-08 - (not found)",
      "demo/studio ssh-offer render-08 - Requesting",
    ]),
  );
  const latecomer = linesOf("latecomer", stdout);
  expect(latecomer.slice(0, 4)).toEqual([
    "demo/studio ssh-offer render-08 Submitted Held",
    "synced",
    "demo/studio ssh-answer render-08 - Held",
    expect.stringMatching(/^stale/),
  ]);
  expect(latecomer).toContain("demo/studio ssh-offer render-08 gone");
  expect(linesOf("router", stdout)).toEqual([
    "synced",
    expect.stringMatching(/^demo\/inference prefill-0 \d+$/),
    expect.stringMatching(/^demo\/inference decode-0 \d+$/),
    "demo/inference prefill-0 gone",
  ]);
  expect(linesOf("balancer", stdout)).toEqual([
    "synced",
    "demo/shop web-1 node-a zone=a",
    "demo/shop web-2 node-b zone=b",
    "demo/shop web-1 node-a draining=true,zone=a",
  ]);
});

test.concurrent("the lines that it prints work as printed, until Ctrl-C stops the servers", async () => {
  const TMPDIR = await tempDirectory();
  const demo = await startCli(["demo"], { env: { TMPDIR } });
  await demo.printed(/Ctrl-C stops everything/, 110_000);
  const invitation = demo.output.stdout.split("Your turn")[1];
  const [watchLine, applyLine, patchLine, getLine, curlLine, kubectlLine] = invitation.match(/(?<=^ {5})\S.*/gm) ?? [];
  const env = { HOME: await tempDirectory() };
  const paste = async (line: string) => {
    const { code, stdout, stderr } = await runProgram("sh", ["-c", line], { env });
    expect(code, stderr).toBe(0);
    return stdout;
  };

  const watch = startProgram("sh", ["-c", `exec ${watchLine}`], { env });
  // A machine may lack curl, so a function of that name does what its `-N URL` does.
  const script =
    "fetch(process.argv[1]).then(async ({ body }) => { for await (const bytes of body) process.stdout.write(bytes) })";
  const standIn = `curl() { [ "$1" = -N ] && exec "${process.execPath}" -e '${script}' "$2"; }`;
  const curl = startProgram("sh", ["-c", `${standIn}; ${curlLine}`], { env });
  await watch.printed(/synced/);
  await curl.printed(/"name":"render-key".*\{"type":"synced"\}/s);
  await paste(applyLine);
  await watch.printed(/my-event +render-07 +- +Held/);
  await paste(patchLine);
  await watch.printed(/my-event +render-07 +- +Releasing/);
  expect(await paste(getLine)).toContain('"workspace":"demo/lab"');
  await curl.printed(/"name":"my-event".*"phase":"Releasing"/);
  const table = await paste(kubectlLine);
  expect(table.match(/^\S+/gm)).toEqual(["NAME", "my-event", "render-key", "ssh-answer"]);
  await watch.stop();

  const [, page] = await demo.printed(/The console is at (http:\S+\/)\n/);
  const read = async (path: string, method = "GET") => (await fetch(`${page}v1/${path}`, { method })).json();
  await eventually(async () => {
    const [couriers] = (await read("groups/demo%2Ffarm", "POST")).groups;
    expect(couriers).toMatchObject({ group: "couriers", counts: { members: 2 }, failing: [{ name: "archive-offer" }] });
    expect((await read("workspaces/demo%2Fresearch/events?labels=tier=silver")).items).not.toEqual([]);
  });
  expect(linesOf("dashboard", demo.output.stdout).join()).not.toMatch(/farm|research/);
  expect(demo.output.stderr).not.toMatch(/warning/i);

  expect(await demo.stop("SIGINT")).toMatchObject({ code: 0 });
  expect(await curl.finished).toMatchObject({ code: 0 });
  expect(await readdir(TMPDIR)).toEqual([]);
  const natsPort = Number(watchLine.split(":").at(-1));
  await expect(once(connect(natsPort, "127.0.0.1"), "connect")).rejects.toThrow("ECONNREFUSED");
});

test("the sequel goes through every phase on a few dozen names, and leaves the story's workspaces alone", () => {
  const { opening, writes } = sequelScript();
  const idOf = ({ kind, metadata }) => `${metadata.namespace} ${kind} ${metadata.name}`;
  const existing = new Set(opening.map(idOf));
  const [ids, phases, strayDeletions] = [new Set(existing), new Set(), []];
  for (let step = 0; step < 5_000; step++) {
    const { verb, object } = writes.next().value;
    ids.add(idOf(object));
    if (verb === "apply") existing.add(idOf(object));
    else if (!existing.delete(idOf(object))) strayDeletions.push(idOf(object));
    if (verb === "apply" && object.kind === "ComputeContract") phases.add(object.status.phase);
  }
  expect(strayDeletions).toEqual([]);
  expect(ids.size).toBeLessThan(60);
  expect([...ids].join()).not.toMatch(/studio|lab/);
  expect(phases).toEqual(new Set(["Pending", "Requesting", "Held", "Releasing", "Released", "Failed"]));
});
