import { expect, test } from "vitest";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { ApiClient } from "../../internal/kube/api-client.ts";
import { Credentials } from "../../internal/kube/credentials.ts";
import { Kubeconfig } from "../../internal/kube/kubeconfig.ts";
import { ListWatch } from "../../internal/kube/list-watch.ts";
import { collectionPath } from "../../internal/kube/paths.ts";
import { Transport } from "../../internal/kube/transport.ts";
import { closedAfter, serviceAccount, sharedCluster } from "../support/index.ts";

test("the check before a watch resumes is allowed by a grant on one name", async () => {
  const cluster = await sharedCluster();
  const rule = {
    apiGroups: [CONTRACT_EVENTS.group],
    resources: ["contractevents"],
    resourceNames: ["one"],
    verbs: ["list"],
  };
  const { kubeconfig } = await serviceAccount(cluster, [rule]);
  const credentials = new Credentials(() => new Kubeconfig([kubeconfig]).target(cluster.name));
  const selection = {
    client: closedAfter(new ApiClient(new Transport(credentials))),
    path: collectionPath(CONTRACT_EVENTS),
    query: { resource: CONTRACT_EVENTS },
    fieldSelector: "metadata.name=one",
  };
  expect(await new ListWatch(selection, 60_000).currentVersion(new AbortController().signal)).toMatch(/^\d+$/);
});
