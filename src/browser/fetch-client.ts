import type { HttpClient } from "../../internal/remote/http/exchange.ts";

export const FETCH_CLIENT: HttpClient = {
  /** Over HTTP/1.1 a browser opens six connections to a host, and some must stay free for the other requests. */
  mostHeld: 4,
  async send(url, request) {
    const { status, headers, body } = await fetch(url, { ...request, redirect: "manual" }).catch((cause: unknown) => {
      // A browser tells a page no more than that.
      throw new Error("the request failed: check the URL, the certificate and the gateway's --cors-origins", { cause });
    });
    return { status, headers, body: chunksOf(body) };
  },
};

/** Not every browser can iterate a stream. */
async function* chunksOf(body: Response["body"]): AsyncIterable<Uint8Array> {
  const reader = body?.getReader();
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) yield chunk.value;
}
