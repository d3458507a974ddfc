// One HTTP request to one gateway, and what its answer means.
import { readJson } from "../../../api/check.ts";
import { CommandError, ContractBusError, codeOf, messageOf } from "../../../api/errors.ts";
import { gatewayErrorSchema } from "../../../api/gateway.ts";
import { type Reply, RequestFailure } from "../transport.ts";
import { textOf } from "../watch/page.ts";

/** No NATS server carries a larger message. */
const MAX_REPLY_BYTES = 64 * 2 ** 20;
/** A reply that has begun is given up if no more of it comes for so long. */
const STALLED_MS = 10_000;

export interface HttpRequest {
  readonly method: "GET" | "POST";
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | undefined;
  readonly signal: AbortSignal;
}

export interface HttpResponse extends Pick<Reply, "headers"> {
  /** A browser gives 0 for a redirect. */
  readonly status: number;
  readonly body: AsyncIterable<Uint8Array>;
}

export interface HttpClient {
  /** See `Transport`. */
  readonly mostHeld?: number;
  /** Follows no redirect. Rejects with a NotConnectedError if it can tell that nothing was sent. */
  send(url: string, request: HttpRequest): Promise<HttpResponse>;
  close?(): void;
}

export class NotConnectedError extends ContractBusError {}

export function gatewayAt(url: string, problem: string): string {
  return `the gateway at ${new URL(url).host} ${problem}`;
}

export function networkFailure(url: string, cause: unknown): RequestFailure {
  const problem = messageOf(cause) || codeOf(cause);
  return cause instanceof NotConnectedError
    ? new RequestFailure("unsent", gatewayAt(url, `cannot be reached (${problem})`), { cause })
    : new RequestFailure("lost", gatewayAt(url, `gave no reply (${problem})`), { cause });
}

/** Calls `onStalled`, which must end the body, if the rest of it is overdue. */
export async function readBody({ body }: HttpResponse, onStalled: () => void): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  let timer = setTimeout(onStalled, STALLED_MS);
  try {
    for await (const chunk of body) {
      bytes += chunk.length;
      if (bytes > MAX_REPLY_BYTES) throw new ContractBusError(`it is longer than ${MAX_REPLY_BYTES} bytes`);
      chunks.push(chunk);
      clearTimeout(timer);
      timer = setTimeout(onStalled, STALLED_MS);
    }
  } finally {
    clearTimeout(timer);
  }
  if (chunks.length === 1 && chunks[0]) return chunks[0];
  const data = new Uint8Array(bytes);
  chunks.reduce((offset, chunk) => {
    data.set(chunk, offset);
    return offset + chunk.length;
  }, 0);
  return data;
}

/** Throws what `Transport.request` rejects with, unless this is a reply. A write's refusal is one, as it may hold an event. */
export function checkStatus(url: string, status: number, data: Uint8Array, isWrite: boolean): void {
  if (status >= 200 && status < 300) return;
  if (status < 400) {
    throw new RequestFailure("lost", gatewayAt(url, "redirects, which is not followed: give the URL that it leads to"));
  }
  const refusal = readJson(gatewayErrorSchema, textOf(data))?.error;
  if (refusal?.reason === "unanswered") {
    const kind = status === 503 ? "unsent" : "timeout";
    throw new RequestFailure(kind, gatewayAt(url, `says: ${refusal.message}`), { isExplained: false });
  }
  if (refusal && isWrite) return;
  if (status === 401 || status === 403) {
    const why = refusal ? `refuses this caller: ${refusal.message}` : `answered ${status}: check the token`;
    throw new RequestFailure("denied", gatewayAt(url, why));
  }
  if (refusal && status !== 404) throw new CommandError(refusal.code, refusal.message);
  throw new RequestFailure("lost", gatewayAt(url, `answered ${status}: check its URL, and any proxy in front of it`));
}
