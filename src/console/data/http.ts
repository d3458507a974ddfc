// Every request of the tab passes through here, so that it never has more than two connections.
import PQueue from "p-queue";
import { aborted } from "../../../internal/async/index.ts";
import { type HttpClient, NotConnectedError } from "../../../internal/remote/http/exchange.ts";
import { FETCH_CLIENT } from "../../browser/fetch-client.ts";

const connections = new PQueue({ concurrency: 2 });

/** A request keeps its connection until its signal aborts, which its sender must see to once the body is read. */
export const TWO_CONNECTIONS: HttpClient = {
  /** All tabs share a browser's six connections to a host, so a hidden one polls. */
  get mostHeld() {
    return document.hidden ? 0 : 1;
  },
  send: (url, request) =>
    new Promise((resolve, reject) => {
      const { signal } = request;
      // The console only reads, so every request that fails may be sent again.
      const failed = (cause: unknown): void => reject(new NotConnectedError("the connection failed", { cause }));
      const exchange = (): Promise<void> => {
        FETCH_CLIENT.send(url, request).then(resolve, failed);
        return aborted(signal);
      };
      connections.add(exchange, { signal }).catch(reject);
    }),
};
