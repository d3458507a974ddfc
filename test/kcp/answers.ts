import { once } from "node:events";
import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";
import { text } from "node:stream/consumers";
import { CONTRACT_API_VERSION } from "../../api/resources.ts";
import { boundWorkspace, EXPORT_NAME, type TestKcp } from "../kube/kcp/test-kcp.ts";
import { anEvent, eventually } from "../support/index.ts";

const EVENTS = `apis/${CONTRACT_API_VERSION}/contractevents`;
const BINDINGS = "apis/apis.kcp.io/v1alpha1/apibindings";
const SLICES = "apis/apis.kcp.io/v1alpha1/apiexportendpointslices";

/**
 * Takes a kcp that nobody binds through a workspace's life, asks it all that the bus asks, as the bus's user,
 * and keeps the parts of each answer that the bus reads, with ids and addresses replaced.
 */
export async function answersOf(kcp: TestKcp) {
  const { url: provider, ca, token } = kcp.access;
  const { origin } = new URL(provider);

  async function ask(url: string) {
    const get = url.startsWith("https:") ? httpsGet : httpGet;
    const [response] = await once(get(url, { ca, headers: { authorization: `Bearer ${token}` } }), "response");
    return { status: (response as IncomingMessage).statusCode, body: await text(response) };
  }
  const read = async (url: string) => JSON.parse((await ask(url)).body);
  const sliceWhen = (hasEndpoints: boolean) =>
    eventually(async () => {
      const [slice] = (await read(`${provider}/${SLICES}?fieldSelector=metadata.name=${EXPORT_NAME}`)).items;
      return slice.status.conditions.length === 2 && "endpoints" in slice.status === hasEndpoints && slice;
    });

  const unbound = await sliceWhen(false);
  for (const path of ["root:first", "root:second"]) await boundWorkspace(kcp, path, anEvent("key"));
  const bound = await sliceWhen(true);
  const endpoint = bound.status.endpoints[0].url;
  const all = `${endpoint}/clusters/*`;
  const bindings = (await eventually(() => read(`${all}/${BINDINGS}`))).items;
  const paths = new Map<string, string>(bindings.map((b) => [clusterOf(b), b.metadata.annotations["kcp.io/path"]]));
  const [first] = [...paths].find(([, path]) => path === "root:first");
  const named = (object) => `${object.kind} ${paths.get(clusterOf(object))} ${object.metadata.name}`;

  const page = await read(`${all}/${EVENTS}?limit=1`);
  const lastPage = await read(`${all}/${EVENTS}?limit=1&continue=${page.metadata.continue}`);
  const statuses = {
    oneObject: `${endpoint}/clusters/${first}/${EVENTS}/key`,
    missingObject: `${endpoint}/clusters/${first}/${EVENTS}/missing`,
    byPath: `${endpoint}/clusters/root:first/${EVENTS}/key`,
    unboundCluster: `${endpoint}/clusters/root/${EVENTS}/key`,
    otherKind: `${all}/apis/${CONTRACT_API_VERSION}/others`,
    pastTheEndpoint: `${origin}/clusters/root:first/${EVENTS}`,
    logicalCluster: `${origin}/clusters/${first}/apis/core.kcp.io/v1alpha1/logicalclusters/cluster`,
    everySlice: `${provider}/${SLICES}`,
  };
  const answers = {
    slices: [unbound, bound].map((slice) => ({
      owners: slice.metadata.ownerReferences.map(({ kind, name }) => ({ kind, name })),
      hasRandomId: /^[a-z0-9]{16}$/.test(clusterOf(slice)),
      conditions: slice.status.conditions.map(({ type, status }) => ({ type, status })),
      urls: slice.status.endpoints?.map(({ url }) => url.replace(origin, "").replace(clusterOf(slice), "ID")),
    })),
    bindings: bindings.map((b) => `${named(b)} ${b.status.phase} ${b.metadata.creationTimestamp.length}`).sort(),
    scopes: (await read(`${all}/apis/${CONTRACT_API_VERSION}`)).resources
      .flatMap(({ name, namespaced }) => (name.includes("/") ? [] : `${name} ${namespaced}`))
      .sort(),
    pages: [page, lastPage].map(({ items, metadata }) => ({ items: items.length, more: metadata.continue !== "" })),
    listed: [...page.items, ...lastPage.items].map(named).sort(),
    annotations: Object.keys(page.items[0].metadata.annotations),
    statuses: await Promise.all(Object.entries(statuses).map(async ([what, url]) => [what, (await ask(url)).status])),
  };

  const versions = [page, await read(`${all}/${BINDINGS}`)].map(({ metadata }) => metadata.resourceVersion);
  await kcp.patchStatus("root:first", anEvent("key"), { phase: "Received" });
  await kcp.deleteWorkspace("root:first");
  const watch = async (collection: string, version: string) =>
    (await ask(`${all}/${collection}?watch=true&resourceVersion=${version}&timeoutSeconds=2`)).body
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line))
      .map(({ type, object }) => `${type} ${named(object)}`);
  const watched = {
    events: await watch(EVENTS, versions[0]),
    // A real binding is modified several times on its way out.
    bindings: (await watch(BINDINGS, versions[1])).filter((line) => !line.startsWith("MODIFIED")),
  };
  await kcp.unbind("root:second");
  await sliceWhen(false);
  return { ...answers, watched };
}

function clusterOf({ metadata }): string {
  return metadata.annotations["kcp.io/cluster"];
}
