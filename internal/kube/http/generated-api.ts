// Importing this file loads @kubernetes/client-node, which is slow. A command that may not need it imports it on demand.
import {
  AuthenticationV1Api,
  AuthorizationV1Api,
  type Configuration,
  createConfiguration,
  ResponseContext,
  ServerConfiguration,
  wrapHttpLibrary,
} from "@kubernetes/client-node";
import type { ApiClient } from "./api-client.ts";

export function authenticationApi(client: ApiClient, signal?: AbortSignal): AuthenticationV1Api {
  return new AuthenticationV1Api(postingThrough(client, signal));
}

export function authorizationApi(client: ApiClient, signal?: AbortSignal): AuthorizationV1Api {
  return new AuthorizationV1Api(postingThrough(client, signal));
}

/** A generated API sends through `client`, so it has the bus's credentials, proxy, deadlines and errors. */
function postingThrough(client: ApiClient, signal: AbortSignal | undefined): Configuration {
  const httpApi = wrapHttpLibrary({
    async send(request) {
      const body: unknown = JSON.parse(String(request.getBody()));
      const reply = await client.request(new URL(request.getUrl()).pathname, { method: "POST", body, signal });
      const text = async () => JSON.stringify(reply);
      const binary = async () => Buffer.from(await text());
      return new ResponseContext(200, { "content-type": "application/json" }, { text, binary });
    },
  });
  // Only the path of each URL is used. The client adds its server's address, with any prefix.
  const baseServer = new ServerConfiguration(new URL(client.server).origin, {});
  return createConfiguration({ baseServer, httpApi });
}
