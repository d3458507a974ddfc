// The real kubectl, against the real `gateway` and `serve` commands.
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { kubeconfigText } from "../../internal/local-servers/kubeconfig.ts";
import { selfSigned } from "../kube/certificates.ts";
import {
  aContract,
  anEvent,
  findProgram,
  freshWorkspace,
  startProgram,
  tempDirectory,
  tempFile,
  uniqueName,
} from "../support/index.ts";
import { served } from "./informers-rig.ts";

const [program, bus] = await Promise.all([
  findProgram("kubectl"),
  served(["--topics=events,contracts", "--kind=priorityclasses"]),
]);
const kubectl = await kubectlFor((await bus.gateway()).server);

const tier = (tier: string) => ({ metadata: { labels: { tier } } });
const NAMES = "--output=jsonpath={.items[*].metadata.name}";
/** Makes kubectl log each reply, which shows when its watch is open. */
const VERBOSE = "--v=6";
const WATCHING = /watch=true.*200 OK/;

async function kubectlFor(url: string, { ca = "", token = "" } = {}) {
  const env = { KUBECONFIG: await tempFile("kubeconfig", kubeconfigText({ gateway: { url, ca, token } })) };
  const cache = `--cache-dir=${await tempDirectory()}`;
  const start = (...args: string[]) => startProgram(program, [...args, cache], { env });
  const run = (...args: string[]) => start(...args).finished;
  async function output(...args: string[]): Promise<string> {
    const { code, stdout, stderr } = await run(...args);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    return stdout;
  }
  return { start, run, output };
}

/** A contract, a gold event of it and a silver event of none. */
async function aWorkspace() {
  const place = await freshWorkspace();
  const contract = await place.admin.create(aContract("render", { status: { phase: "Held" } }));
  const key = await place.admin.create(anEvent("key", "render", tier("gold")));
  const note = await place.admin.create(anEvent("note", "other", tier("silver")));
  await bus.holds(place.workspace, ["key", "note"]);
  return { ...place, contract, key, note, scope: `--namespace=${place.namespace}` };
}

const still = await aWorkspace();

describe.concurrent("kubectl", () => {
  test("api-resources names each topic, its scope and its verbs", async () => {
    const table = await kubectl.output("api-resources", "--output=wide");
    expect(table).toMatch(/^events +contractbus\/v1 +true +EventsRecord +get,list,watch/m);
    expect(table).toMatch(/^contracts +contractbus\/v1 +true +ContractsRecord /m);
    expect(table).toMatch(/^priorityclasses +contractbus\/v1 +false +PriorityclassesRecord /m);
  });

  test("get prints a table of all records, or of one", async () => {
    expect(await kubectl.output("get", "events.contractbus", still.scope)).toMatch(/^NAME .*\nkey .*\nnote .*\n$/);
    expect(await kubectl.output("get", "events", "note", still.scope, "--show-labels")).toMatch(
      /^NAME .*LABELS\nnote .*tier=silver\n$/,
    );
  });

  test("get says what is not there", async () => {
    expect(await kubectl.run("get", "events", "absent", still.scope)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/\(NotFound\).*"absent" not found/),
    });
    expect(await kubectl.run("get", "events", still.scope, "--selector=tier=bronze")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("No resources found"),
    });
  });

  test("get -o yaml gives the joined record", async () => {
    expect(parse(await kubectl.output("get", "events", "key", still.scope, "--output=yaml"))).toMatchObject({
      apiVersion: "contractbus/v1",
      kind: "EventsRecord",
      metadata: { name: "key", namespace: still.namespace, uid: still.key.metadata.uid, labels: { tier: "gold" } },
      data: { workspace: still.workspace, event: { spec: still.key.spec }, contract: { status: { phase: "Held" } } },
    });
  });

  test.each([
    ["--selector=tier=gold", "key"],
    ["--selector=tier notin (gold),!absent", "note"],
    ["--field-selector=metadata.name!=key", "note"],
    ["--field-selector=data.contract.status.phase=Held", "key"],
  ])("get %s", async (selector, names) => {
    expect(await kubectl.output("get", "events", still.scope, selector, NAMES)).toBe(names);
  });

  test("describe shows the joined record", async () => {
    const text = await kubectl.output("describe", "events.contractbus", "key", still.scope);
    expect(text).toMatch(/^Name: +key\n.*Phase: +Held.*^Kind: +EventsRecord\n/ms);
  });

  test("get -A lists every namespace, and with -w follows one that is made later", async () => {
    const label = uniqueName("tier");
    const add = async (name: string) => {
      const { admin, namespace, workspace } = await freshWorkspace();
      const event = await admin.create(anEvent(name, "render", tier(label)));
      await bus.holds(workspace, [name]);
      return { admin, event, row: `${namespace} +${name} ` };
    };
    const [one, two] = await Promise.all([add("one"), add("two")]);
    const watch = kubectl.start("get", "events", "-A", `--selector=tier=${label}`, "-w", "--output-watch-events");
    for (const { row } of [one, two]) await watch.printed(new RegExp(`^ADDED +${row}`, "m"));
    await watch.printed(new RegExp(`^ADDED +${(await add("three")).row}`, "m"));
    await one.admin.delete(one.event);
    await watch.printed(new RegExp(`^DELETED +${one.row}`, "m"));
    expect(watch.output.stdout).toMatch(/^EVENT +NAMESPACE +NAME .*\n(.*\n){4}$/);
  });

  test("get reads and follows a declared topic of a cluster-scoped kind", async () => {
    const name = uniqueName("class");
    const watch = kubectl.start("get", "priorityclasses", `--field-selector=metadata.name=${name}`, "-w", VERBOSE);
    await watch.printed(WATCHING);
    await bus.cluster.admin.create({
      apiVersion: "scheduling.k8s.io/v1",
      kind: "PriorityClass",
      metadata: { name },
      value: 7,
    });
    await watch.printed(new RegExp(`^NAME .*\n${name} `));
    const record = JSON.parse(await kubectl.output("get", "priorityclasses", name, "--output=json"));
    expect(record).toMatchObject({ metadata: { name }, data: { object: { value: 7 } } });
    expect(record.metadata).not.toHaveProperty("namespace");
  });

  test("get -w sees a join change and a record leave its selector, and run again lacks what was deleted meanwhile", async () => {
    const [{ admin, workspace, scope, contract, key, note }, gateway] = await Promise.all([
      aWorkspace(),
      bus.gateway(),
    ]);
    const own = await kubectlFor(gateway.server);
    const line = '--output=jsonpath={.type} {.object.metadata.name} {.object.data.contract.status.phase}{"\\n"}';
    const follow = () => own.start("get", "events", scope, "--selector=tier=gold", "-w", "--output-watch-events", line);

    const watch = follow();
    await watch.printed(/ADDED key Held\n/);
    await admin.patchStatus(contract, { phase: "Running" });
    await watch.printed(/MODIFIED key Running\n/);
    await admin.patch(note, tier("gold"));
    await watch.printed(/ADDED note/);
    await admin.patch(note, tier("silver"));
    await watch.printed(/^ADDED key Held\nMODIFIED key Running\nADDED note.*\nDELETED note.*\n$/);

    await gateway.down(async () => {
      await admin.delete(key);
      await admin.create(anEvent("late", "render", tier("gold")));
      await bus.holds(workspace, ["late", "note"]);
    });
    // It must end, or its user would take silence for no change.
    await watch.finished;
    const again = follow();
    await again.printed(/ADDED late Running\n/);
    expect(again.output.stdout).toBe("ADDED late Running\n");
  });

  test("wait returns when a joined object changes, and when a record comes and goes", async () => {
    const { admin, scope, contract, note } = await aWorkspace();
    async function waits(name: string, condition: string, ready: RegExp, cause: () => Promise<unknown>) {
      const wait = kubectl.start("wait", `events/${name}`, scope, `--for=${condition}`, "--timeout=90s", VERBOSE);
      await wait.printed(ready);
      expect(wait.output.stdout).toBe("");
      await cause();
      expect(await wait.finished).toMatchObject({
        code: 0,
        stdout: `eventsrecord.contractbus/${name} condition met\n`,
      });
    }
    const isRunning = "jsonpath={.data.contract.status.phase}=Running";
    await Promise.all([
      waits("key", isRunning, WATCHING, () => admin.patchStatus(contract, { phase: "Running" })),
      waits("late", "create", /404 Not Found/, () => admin.create(anEvent("late", "render"))),
      waits("note", "delete", WATCHING, () => admin.delete(note)),
    ]);
  });

  test("is told that it cannot write", async () => {
    expect(await kubectl.run("delete", "events", "key", still.scope)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("MethodNotAllowed"),
    });
  });

  test("sends its token over TLS, and reads only what that grants", async () => {
    const { cert, key } = selfSigned("gateway");
    const token = uniqueName("token").padEnd(40, "0");
    const gateway = await bus.gateway([
      ...["--auth", "tokens"],
      ...[
        "--tokens",
        await tempFile("tokens.yaml", stringify([{ name: "team", token, workspaces: [still.workspace] }])),
      ],
      ...["--https-cert", await tempFile("tls.crt", cert), "--https-key", await tempFile("tls.key", key)],
    ]);
    const team = await kubectlFor(gateway.server, { ca: cert, token });
    const stranger = await kubectlFor(gateway.server, { ca: cert, token: "unknown" });

    expect(await team.output("get", "events", still.scope, NAMES)).toBe("key note");
    for (const scope of ["--namespace=default", "--all-namespaces"]) {
      expect(await team.run("get", "events", scope)).toMatchObject({
        code: 1,
        stdout: "",
        stderr: expect.stringContaining("(Forbidden)"),
      });
    }
    expect(await stranger.run("get", "events", still.scope)).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("You must be logged in"),
    });
    expect(gateway.log()).not.toContain(token);
  });
});
