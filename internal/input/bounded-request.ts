import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { ContractBusError, codeOf, messageOf } from "../../api/errors.ts";
import { childController } from "../async/index.ts";

/** The set is fixed, so a failure can be a metric's label. */
export const HTTP_FAILURES = ["unreachable", "timeout", "redirect", "status", "too-large"] as const;
export type HttpFailure = (typeof HTTP_FAILURES)[number];

/** The message holds nothing of the headers, the URL's path or credentials, or the body, so it is safe to log. */
export class HttpError extends ContractBusError {
  readonly failure: HttpFailure;
  /** The HTTP status, if the status was the reason for the failure. */
  readonly status: number | undefined;

  constructor(failure: HttpFailure, message: string, status?: number, cause?: unknown) {
    super(message, { cause });
    this.failure = failure;
    this.status = status;
  }
}

export interface BoundedOptions extends https.RequestOptions {
  /** Limits the whole exchange, from connecting to the last byte. */
  readonly timeoutMs: number;
  readonly maxBytes: number;
  readonly body?: string;
  /** May throw a HttpError, so that the body is not read. */
  checkStatus?(status: number): void;
}

/**
 * Asks a server that is not trusted to be quick, brief or honest. Rejects with a HttpError, or with the signal's
 * reason. It follows no redirect, and unless it is given an agent it leaves no connection open.
 */
export async function boundedRequest(
  url: string | URL,
  options: BoundedOptions,
): Promise<[status: number, text: string]> {
  const { timeoutMs, maxBytes, body, checkStatus, signal, ...others } = options;
  signal?.throwIfAborted();
  const exchange = childController(signal);
  const timer = setTimeout(() => exchange.abort(), timeoutMs);
  try {
    const { request } = new URL(url).protocol === "https:" ? https : http;
    const sent = request(url, { agent: false, ...others, signal: exchange.signal }).on("error", () => {});
    const [reply] = (await once(sent.end(body), "response", { signal: exchange.signal })) as [IncomingMessage];
    const { statusCode = 0 } = reply;
    checkStatus?.(statusCode);
    const text = await readBody(reply, maxBytes);
    // A body with no stated length ends without an error when its connection is cut.
    exchange.signal.throwIfAborted();
    return [statusCode, text];
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof HttpError) throw error;
    if (exchange.signal.aborted) throw new HttpError("timeout", `no complete reply within ${timeoutMs} ms`);
    throw new HttpError("unreachable", messageOf(error) || codeOf(error), undefined, error);
  } finally {
    clearTimeout(timer);
    exchange.abort();
  }
}

/** The text of a 200 reply. */
export async function boundedGet(url: string | URL, options: BoundedOptions): Promise<string> {
  const checkStatus = (status: number): void => {
    const answer = `the server answered ${status}`;
    if (status >= 300 && status < 400)
      throw new HttpError("redirect", `${answer}, and redirects are not followed`, status);
    if (status !== 200) throw new HttpError("status", answer, status);
  };
  return (await boundedRequest(url, { ...options, checkStatus }))[1];
}

async function readBody(reply: IncomingMessage, maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of reply as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw new HttpError("too-large", `the reply is longer than ${maxBytes} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}
