import {
  type NatsConnection,
  NatsConnectionImpl,
  type NodeConnectionOptions,
  setTransportFactory,
} from "@nats-io/transport-node";
import { NodeTransport, nodeResolveHost } from "@nats-io/transport-node/lib/node_transport.js";

class MendedTransport extends NodeTransport {
  /** The stock transport checks the certificate of a server that is given by its IP address against `localhost`. */
  override connect(...[server, options]: Parameters<NodeTransport["connect"]>): Promise<void> {
    const tls = options.tls && { ...options.tls, host: server.hostname };
    return super.connect(server, { ...options, tls });
  }

  /** The stock transport leaves the socket open, and so the process alive, if a server accepts but never greets. */
  override close(error?: Error): Promise<void> {
    if (!this.connected) this.discard();
    return super.close(error);
  }
}

/** The client's own `connect`, with the faults of its transport mended. */
export async function dial(options: NodeConnectionOptions): Promise<NatsConnection> {
  setTransportFactory({ factory: () => new MendedTransport(), dnsResolveFn: nodeResolveHost });
  // Were reconnecting on from the start, a server that hangs up on the first attempt would be dialled for ever, unseen.
  const connection = await NatsConnectionImpl.connect({ ...options, reconnect: false });
  if (connection instanceof NatsConnectionImpl) connection.options.reconnect = true;
  return connection;
}
