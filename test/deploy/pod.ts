import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { freePort, kubeconfigFile, runCli, startCli, tempDirectory } from "../support/index.ts";

/**
 * Does a kubelet's part for a pod, with the built command in place of its image. Three things differ from a real
 * pod: the volumes lie under a temporary folder, the token comes in a kubeconfig, and the ports are free ones on loopback.
 */
export async function startPod(cluster, { metadata: { namespace }, spec }) {
  const [container] = spec.containers;
  const root = await tempDirectory();
  const moved = (text: string) => container.volumeMounts.reduce((so, { mountPath }) => move(so, mountPath), text);
  const move = (text: string, path: string) => text.replaceAll(`${path}/`, `${root}${path}/`);
  const api = `/api/v1/namespaces/${namespace}`;

  async function token(audiences = []) {
    const path = `${api}/serviceaccounts/${spec.serviceAccountName}/token`;
    return (await cluster.admin.request("POST", path, { spec: { audiences } })).status.token;
  }

  async function secretValue(name: string, key: string) {
    return Buffer.from((await cluster.admin.request("GET", `${api}/secrets/${name}`)).data[key], "base64").toString();
  }

  async function filesOf({ configMap, secret, projected }) {
    if (configMap)
      return Object.entries((await cluster.admin.request("GET", `${api}/configmaps/${configMap.name}`)).data);
    if (secret) return secret.items.map(({ key, path }) => [path, secretValue(secret.secretName, key)]);
    return projected.sources.map(({ serviceAccountToken: { path, audience } }) => [path, token([audience])]);
  }

  for (const { name, mountPath } of container.volumeMounts) {
    await mkdir(join(root, mountPath), { recursive: true });
    for (const [file, content] of await filesOf(spec.volumes.find((volume) => volume.name === name))) {
      await writeFile(join(root, mountPath, file), moved(await content));
    }
  }

  const address = `127.0.0.1:${await freePort()}`;
  const gatewayPort = await freePort();
  const env = { CONTRACTBUS_HTTP: address, CONTRACTBUS_LISTEN: `127.0.0.1:${gatewayPort}` };
  if (spec.automountServiceAccountToken) {
    env.KUBECONFIG = await kubeconfigFile({ pod: { ...cluster.access, token: await token() } });
  }
  for (const { name, value, valueFrom } of container.env) {
    env[name] = valueFrom ? await secretValue(valueFrom.secretKeyRef.name, valueFrom.secretKeyRef.key) : moved(value);
  }

  return {
    ...(await startCli(container.args, { env })),
    gatewayPort,
    get: (path: string) => fetch(`http://${address}${path}`),
    exec: (args: readonly string[]) => runCli(args, { env }),
  };
}
