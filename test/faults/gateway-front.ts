import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { freePort, LOOPBACK } from "../../internal/local-servers/ports.ts";

/** Room for a few records. A whole replay fits into a socket's buffers, so no kill could otherwise fall within one. */
const PART_BYTES = 3_000;
const REPLAY = '"type":"reset"';

/** Stands between the subscribers and one gateway. It can keep them away, and hold back the end of a replay. */
export class GatewayFront {
  /** While set, an event stream passes only the first few records after a `reset`, and nothing more. */
  holdsReplays = false;
  /** How many replays were held. */
  held = 0;
  port = 0;
  /** Where the gateway is to listen. */
  gatewayPort = 0;
  readonly #server = createServer({ noDelay: true }, (client) => this.#accept(client));
  readonly #clients = new Set<Socket>();
  #isOpen = true;

  static async start(): Promise<GatewayFront> {
    const front = new GatewayFront();
    [front.port, front.gatewayPort] = [await freePort(), await freePort()];
    await once(front.#server.listen(front.port, LOOPBACK), "listening");
    return front;
  }

  /** Drops every connection, and each new one until `restore`. */
  refuse(): void {
    this.#isOpen = false;
    for (const client of this.#clients) client.destroy();
  }

  restore(): void {
    this.#isOpen = true;
  }

  close(): void {
    this.refuse();
    this.#server.close();
  }

  #accept(client: Socket): void {
    if (!this.#isOpen) return void client.resetAndDestroy();
    const gateway = connect({ host: LOOPBACK, port: this.gatewayPort, noDelay: true });
    this.#clients.add(client);
    client.on("error", () => {}).pipe(gateway);
    client.on("close", () => this.#clients.delete(client) && gateway.destroy());
    gateway.on("error", () => {}).on("close", () => client.destroySoon());

    let room = Number.POSITIVE_INFINITY;
    gateway.on("data", (bytes) => {
      if (room <= 0) return;
      if (this.holdsReplays && bytes.includes(REPLAY)) room = bytes.indexOf(REPLAY) + PART_BYTES;
      client.write(bytes.subarray(0, room));
      room -= bytes.length;
      if (room <= 0) this.held++;
      else if (bytes.includes('"type":"synced"')) room = Number.POSITIVE_INFINITY;
    });
  }
}
