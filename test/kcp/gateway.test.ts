// The gateway's `--auth kubernetes`, with the RBAC of deploy/kcp/rbac-gateway.yaml.
import { beforeAll, expect, test } from "vitest";
import { boundWorkspace, EXPORT_NAME, publishedBusOn } from "../kube/kcp/test-kcp.ts";
import { anEvent, eventually, kubeconfigFile, startCli } from "../support/index.ts";
import { deployed, PATIENCE_MS, type RealKcp, startRealKcp } from "./real-kcp.ts";

const RBAC = "rbac.authorization.k8s.io";
const READ = { apiGroups: ["contractbus"], resources: ["events"], verbs: ["get", "list", "watch"] };
const ENTER = { nonResourceURLs: ["/"], verbs: ["access"] };
const ANN = { apiGroup: RBAC, kind: "User", name: "ann" };
const ROBOT = { kind: "ServiceAccount", name: "robot", namespace: "default" };
const [ACME, RIVAL, UNGRANTED] = ["root:acme", "root:rival", "root:ungranted"];

let kcp: RealKcp;
let gateway;
let url: string;

async function grant(path: string, subject: { name: string }, rules: object[]) {
  const role = { apiVersion: `${RBAC}/v1`, kind: "ClusterRole", metadata: { name: subject.name } };
  const roleRef = { apiGroup: RBAC, kind: "ClusterRole", name: subject.name };
  await kcp.create(path, { ...role, rules });
  await kcp.create(path, { ...role, kind: "ClusterRoleBinding", roleRef, subjects: [subject] });
}

async function robotOf(path: string): Promise<string> {
  const account = { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "robot", namespace: "default" } };
  await eventually(() => kcp.admin(path).apply(account), PATIENCE_MS);
  await grant(path, ROBOT, [READ]);
  const request = () =>
    kcp.admin(path).request("POST", "/api/v1/namespaces/default/serviceaccounts/robot/token", { spec: {} });
  return (await eventually(request, PATIENCE_MS)).status.token;
}

async function call(token: string, path: string) {
  const response = await fetch(url + path, { headers: { authorization: `Bearer ${token}` } });
  return { status: response.status, body: await response.json() };
}

const eventsOf = (workspace: string) => `/v1/workspaces/${workspace}/events`;

beforeAll(async () => {
  kcp = await startRealKcp();
  await Promise.all([ACME, RIVAL, UNGRANTED].map((path) => boundWorkspace(kcp, path, anEvent(path.slice(5)))));
  for (const manifest of await deployed("rbac-gateway.yaml")) {
    for (const path of [ACME, RIVAL]) await kcp.create(path, manifest);
  }
  for (const path of [ACME, UNGRANTED]) await grant(path, ANN, [ENTER, READ]);
  const { nats } = await publishedBusOn(kcp);
  const kubeconfig = await kubeconfigFile({ kcp: kcp.accessOf("contractbus-gateway") });
  const source = ["--kubeconfig", kubeconfig, "--kcp-export", EXPORT_NAME];
  gateway = await startCli([
    "gateway",
    "--listen=127.0.0.1:0",
    "--http=off",
    "--nats",
    nats.url,
    "--auth=kubernetes",
    ...source,
  ]);
  [, url] = await gateway.printed(/"url":"([^"]+)".*the gateway is listening/);
}, 4 * PATIENCE_MS);

test("a user reads the workspace whose RBAC allows it, and cannot tell the others from none", async () => {
  const { token } = kcp.accessOf("ann");
  await eventually(async () =>
    expect((await call(token, eventsOf(ACME))).body).toMatchObject({ items: [{ name: "acme" }] }),
  );
  expect((await call(token, `/clusters/${ACME}/apis/contractbus/v1/events`)).body).toMatchObject({
    items: [{ metadata: { name: "acme" } }],
  });
  expect((await call(token, `/v1/workspaces?cluster=${ACME}`)).body).toEqual({ items: [ACME] });
  expect((await call(token, `/v1/workspaces/${ACME}/contracts`)).status).toBe(403);

  const unknown = await call("made-up", eventsOf(ACME));
  expect(unknown.status).toBe(401);
  for (const workspace of [UNGRANTED, RIVAL, "root:absent", "root", "system:admin"]) {
    expect(await call(token, eventsOf(workspace)), workspace).toEqual(unknown);
  }
  await gateway.printed(/"workspace":"root:ungranted".*kcp refuses a review/);
});

test("a ServiceAccount counts in its own workspace, and not as its namesake in another", async () => {
  const [acme, rival] = await Promise.all([robotOf(ACME), robotOf(RIVAL)]);
  await eventually(async () => (await call(acme, eventsOf(ACME))).status === 200);
  await eventually(async () => (await call(rival, eventsOf(RIVAL))).status === 200);
  expect((await call(acme, eventsOf(RIVAL))).status).toBe(401);
  expect((await call(rival, eventsOf(ACME))).status).toBe(401);
});
