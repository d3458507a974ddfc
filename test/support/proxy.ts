import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { freePort, LOOPBACK } from "../../internal/local-servers/ports.ts";
import { closedAfter } from "./cleanup.ts";
import { type Cluster, kubeconfigFile } from "./kubernetes.ts";

/** A throttled proxy may make up for so much idle time, since timers fire late. */
const CATCH_UP_MS = 10;

/** The rate that all connections share in one direction. */
interface Pace {
  bytesPerSecond: number;
  busyUntil: number;
}

interface Link {
  readonly sockets: readonly [client: Socket, upstream: Socket];
  stalled: boolean;
  /** It ends halfway through the next bytes that it carries. */
  doomed?: boolean;
  /** The sockets whose bytes a throttle is holding back. */
  readonly pacing: Map<Socket, NodeJS.Timeout>;
}

/** Stands between a client and a loopback port, and breaks the network in the ways that real ones do. */
export class TcpProxy {
  /** Connections made to the proxy so far, refused ones too. */
  accepted = 0;
  /** Bytes passed on to clients so far. */
  bytesToClient = 0;
  /** Bytes passed on to the server so far. */
  bytesToServer = 0;
  /** Is shown the bytes for clients just before they are passed on, and the client that they go to. */
  tap?: (bytes: Buffer, client: Socket) => void;
  readonly port: number;
  /** Where new connections go. */
  targetPort: number;
  readonly #links = new Set<Link>();
  readonly #server = createServer({ noDelay: true }, (client) => this.#accept(client));
  #mode: "pass" | "stall" | "refuse" = "pass";
  #paces = fullSpeed();

  private constructor(port: number, targetPort: number) {
    this.port = port;
    this.targetPort = targetPort;
  }

  static async start(targetPort: number): Promise<TcpProxy> {
    const proxy = new TcpProxy(await freePort(), targetPort);
    await once(proxy.#server.listen(proxy.port, LOOPBACK), "listening");
    return proxy;
  }

  /** Connections open now. One that its client closed while stalled may count until `restore`. */
  get open(): number {
    return this.#links.size;
  }

  /** Drops every open connection. New ones are not affected. */
  cut(): void {
    for (const { sockets } of this.#links) for (const socket of sockets) socket.destroy();
    this.#links.clear();
  }

  /** Drops every open connection halfway through what it next carries, either way. */
  cutMidLine(): void {
    for (const link of this.#links) link.doomed = true;
  }

  /** Drops every open connection, and each new one until `restore`. */
  refuse(): void {
    this.#mode = "refuse";
    this.cut();
  }

  /** The open connections go silent, as when a NAT forgets them. New ones are not affected. */
  stallOpen(): void {
    for (const link of this.#links) stallLink(link);
  }

  /** All connections, new ones too, go silent until `restore`. */
  stall(): void {
    this.#mode = "stall";
    this.stallOpen();
  }

  /** All connections share this rate in one direction until `restore`. Up to 64 KiB pass at a time. */
  throttle(bytesPerSecond: number, towards: "client" | "server" = "client"): void {
    this.#paces[towards].bytesPerSecond = bytesPerSecond;
  }

  /** Ends every fault. What was held back is delivered. */
  restore(): void {
    this.#mode = "pass";
    this.#paces = fullSpeed();
    for (const link of this.#links) {
      link.stalled = false;
      for (const timer of link.pacing.values()) clearTimeout(timer);
      link.pacing.clear();
      for (const socket of link.sockets) socket.resume();
    }
  }

  async close(): Promise<void> {
    this.refuse();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  #accept(client: Socket): void {
    this.accepted++;
    if (this.#mode === "refuse") return void client.resetAndDestroy();
    const upstream = connect({ host: LOOPBACK, port: this.targetPort, noDelay: true });
    const link: Link = { sockets: [client, upstream], stalled: false, pacing: new Map() };
    this.#links.add(link);
    for (const [from, to] of [link.sockets, link.sockets.toReversed()]) {
      from.on("data", (bytes) => {
        const passed = link.doomed ? bytes.subarray(0, bytes.length >> 1) : bytes;
        if (to === client) {
          this.bytesToClient += passed.length;
          this.tap?.(passed, client);
        } else this.bytesToServer += passed.length;
        if (!to.write(passed)) from.pause();
        holdBack(link, from, to, delayAfter(passed.length, this.#paces[to === client ? "client" : "server"]));
        if (link.doomed) from.destroy();
      });
      to.on("drain", () => link.stalled || link.pacing.has(from) || from.resume());
      from.on("error", () => {});
      from.on("close", () => {
        if (link.stalled && from === upstream) return void client.once("resume", () => client.destroySoon());
        to.destroySoon();
        this.#links.delete(link);
      });
    }
    if (this.#mode === "stall") stallLink(link);
  }
}

function fullSpeed(): Record<"client" | "server", Pace> {
  const unlimited = (): Pace => ({ bytesPerSecond: Number.POSITIVE_INFINITY, busyUntil: 0 });
  return { client: unlimited(), server: unlimited() };
}

/** Books the bytes, and gives the milliseconds until their direction is free again. */
function delayAfter(bytes: number, pace: Pace): number {
  const now = performance.now();
  pace.busyUntil = Math.max(pace.busyUntil, now - CATCH_UP_MS) + (bytes * 1_000) / pace.bytesPerSecond;
  return pace.busyUntil - now;
}

function holdBack(link: Link, from: Socket, to: Socket, ms: number): void {
  if (ms <= 0) return;
  from.pause();
  const release = (): void => {
    link.pacing.delete(from);
    if (!link.stalled && !to.writableNeedDrain) from.resume();
  };
  link.pacing.set(from, setTimeout(release, ms).unref());
}

function stallLink(link: Link): void {
  link.stalled = true;
  for (const socket of link.sockets) socket.pause();
}

export async function proxyTo(port: number): Promise<TcpProxy> {
  return closedAfter(await TcpProxy.start(port));
}

/** A proxy in front of an API server, and a kubeconfig that goes through it under the same context name. */
export async function proxiedCluster(cluster: Pick<Cluster, "name" | "port" | "access">) {
  const proxy = await proxyTo(cluster.port);
  const access = { ...cluster.access, url: `https://${LOOPBACK}:${proxy.port}` };
  return { proxy, access, kubeconfig: await kubeconfigFile({ [cluster.name]: access }) };
}

export async function proxiedNats(nats: { port: number }) {
  const proxy = await proxyTo(nats.port);
  return { proxy, url: `nats://${LOOPBACK}:${proxy.port}` };
}
