import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";
import { ContractBusError, codeOf, messageOf } from "../../api/errors.ts";
import { childController } from "../async/index.ts";

/** The set is fixed, so a failure can be a metric's label. */
export const GET_FAILURES = ["unreachable", "timeout", "redirect", "status", "too-large"] as const;
export type GetFailure = (typeof GET_FAILURES)[number];

/** The message holds nothing of the headers, the URL's path or credentials, or the body, so it is safe to log. */
export class GetError extends ContractBusError {
  readonly failure: GetFailure;
  /** The HTTP status, if the status was the reason for the failure. */
  readonly status: number | undefined;

  constructor(failure: GetFailure, message: string, status?: number) {
    super(message);
    this.failure = failure;
    this.status = status;
  }
}

export interface GetOptions {
  /** Limits the whole exchange, from connecting to the last byte. */
  readonly timeoutMs: number;
  readonly maxBytes: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal?: AbortSignal;
}

/**
 * Resolves with the text of a 200 reply from a server that is not trusted to be quick, brief or honest.
 * Rejects with a GetError, or with the signal's reason. It follows no redirect, and leaves no connection open.
 */
export async function boundedGet(url: string | URL, options: GetOptions): Promise<string> {
  const { timeoutMs, maxBytes, headers, signal } = options;
  signal?.throwIfAborted();
  const exchange = childController(signal);
  const timer = setTimeout(() => exchange.abort(), timeoutMs);
  try {
    const target = new URL(url);
    const get = target.protocol === "https:" ? httpsGet : httpGet;
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      get(target, { headers, agent: false, signal: exchange.signal }, resolve).on("error", reject);
    });
    const body = await readBody(reply, maxBytes);
    // A body with no stated length ends without an error when its connection is cut.
    exchange.signal.throwIfAborted();
    return body;
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof GetError) throw error;
    if (exchange.signal.aborted) throw new GetError("timeout", `no complete reply within ${timeoutMs} ms`);
    throw new GetError("unreachable", messageOf(error) || codeOf(error));
  } finally {
    clearTimeout(timer);
    exchange.abort();
  }
}

async function readBody(reply: IncomingMessage, maxBytes: number): Promise<string> {
  const { statusCode = 0 } = reply;
  if (statusCode >= 300 && statusCode < 400) {
    throw new GetError("redirect", `the server answered ${statusCode}, and redirects are not followed`, statusCode);
  }
  if (statusCode !== 200) throw new GetError("status", `the server answered ${statusCode}`, statusCode);
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of reply as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw new GetError("too-large", `the reply is longer than ${maxBytes} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}
