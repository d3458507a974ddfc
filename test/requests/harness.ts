import { MsgImpl } from "@nats-io/transport-node";
import { Endpoint } from "../../internal/nats/requests/endpoint.ts";

export const ROOMY = { waiting: 1e6, waitingBytes: 1e9, burst: 1e6, perSecond: 1e6 };

/** An endpoint on a connection that only notes what is sent. By default a subject is a lane, and requests are held. */
export function endpointWith(service = {}, flush = async () => {}) {
  const [sent, handled] = [[], []];
  const link = { connection: { publish: (_, data) => sent.push(String(data)), flush } };
  const beside = (service) => {
    const endpoint = new Endpoint(link, {
      limits: ROOMY,
      laneOf: ({ subject }) => subject,
      handle: (request) => handled.push(request),
      refusal: (cause, { subject }) => ({ data: Buffer.from(`${subject}: ${cause}`) }),
      ...service,
    });
    const hear = (subject: string, { reply = "_INBOX.x", data = Buffer.alloc(0) } = {}) => {
      const line = { subject: Buffer.from(subject), reply: Buffer.from(reply), hdr: -1, size: data.length };
      endpoint.hear(new MsgImpl(line, data, link.connection));
    };
    return { endpoint, hear };
  };
  return { ...beside(service), beside, sent, handled };
}
