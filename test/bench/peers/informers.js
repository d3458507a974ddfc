// The official client's informers, which hold every pod and node and do nothing else.
// Usage: node informers.js KUBECONFIG
import { CoreV1Api, KubeConfig, makeInformer } from "@kubernetes/client-node";

const config = new KubeConfig();
config.loadFromFile(process.argv[2]);
const api = config.makeApiClient(CoreV1Api);

/** In pages, since all the pods would not fit one string. */
async function listAll(listPage) {
  const items = [];
  for (let page; ; ) {
    page = await listPage({ limit: 500, _continue: page?.metadata._continue });
    for (const item of page.items) item.metadata.managedFields = undefined;
    items.push(...page.items);
    if (!page.metadata._continue) return { ...page, items };
  }
}

const nodes = makeInformer(config, "/api/v1/nodes", () => listAll((page) => api.listNode(page)));
const pods = makeInformer(config, "/api/v1/pods", () => listAll((page) => api.listPodForAllNamespaces(page)));
await Promise.all([nodes.start(), pods.start()]);
console.error(`holding ${pods.list().length} pods and ${nodes.list().length} nodes`);
