// client-node's informer, as if behind a load balancer: each request goes to the next of the gateways.
import { CustomObjectsApi, KubeConfig, ListWatch, Watch } from "@kubernetes/client-node";

function configOf(server) {
  const config = new KubeConfig();
  // client-node takes a plain HTTP server only with skipTLSVerify.
  config.loadFromClusterAndUser({ name: "gateway", server, skipTLSVerify: true }, { name: "anybody" });
  return config;
}

/** Follows one workspace, or all of its cluster, until `signal` aborts. With `timeoutSeconds`, its watches end early. */
export function followWithInformer(gateways, { topic, workspaces, tier, timeoutSeconds }, observer, onStatus, signal) {
  const [cluster, namespace] = workspaces[0].split("/");
  const configs = gateways.map((url) => configOf(`${url}/clusters/${cluster}`));
  let turn = 0;
  const next = () => turn++ % gateways.length;

  const isWide = workspaces.length > 1;
  const labelSelector = tier && `tier=${tier}`;
  const resource = { group: "contractbus", version: "v1", plural: topic, labelSelector };
  async function list() {
    const gateway = next();
    const api = configs[gateway].makeApiClient(CustomObjectsApi);
    void onStatus({ type: "replaying", gateway });
    return isWide ? api.listClusterCustomObject(resource) : api.listNamespacedCustomObject({ ...resource, namespace });
  }
  async function watch(path, query, ...callbacks) {
    const gateway = next();
    const request = await new Watch(configs[gateway]).watch(path, { ...query, timeoutSeconds }, ...callbacks);
    if (signal.aborted) request.abort();
    if (!request.signal.aborted) void onStatus({ type: "synced", gateway });
    return request;
  }
  const path = `/apis/contractbus/v1${isWide ? "" : `/namespaces/${namespace}`}/${topic}`;
  const informer = new ListWatch(path, { watch }, list, false, labelSelector);

  const passedOn = new WeakSet();
  for (const verb of ["add", "update"]) {
    informer.on(verb, (object) => {
      passedOn.add(object);
      void observer({ ...object.data, version: object.metadata.resourceVersion });
    });
  }
  informer.on("delete", (object) => {
    const { namespace, name, uid, resourceVersion } = object.metadata;
    // A deletion that the informer has concluded from a list comes with the old object, and so has no version of its own.
    const version = passedOn.has(object) ? undefined : resourceVersion;
    void observer({ workspace: `${cluster}/${namespace}`, name, uid, version, gone: true });
  });
  informer.on("error", () => {
    void onStatus({ type: "stale", reason: "disconnected" });
    setTimeout(() => signal.aborted || informer.start(), 200);
  });
  signal.addEventListener("abort", () => informer.stop());
  void informer.start();
}
