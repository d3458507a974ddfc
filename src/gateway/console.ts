// The console's files. They hold nothing of the bus, so they need no token.
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { send } from "@fastify/send";
import type { FastifyInstance, FastifyReply } from "fastify";
import { Refusal } from "./http/refusal.ts";

const ROOT = join(dirname(createRequire(import.meta.url).resolve("contractbus/package.json")), "dist/console");
const ASSET = /^[\w-]+\.(?:js|css)$/;

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  // The icon is in the page itself, which saves a connection.
  "img-src data:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

const HEADERS = { "content-security-policy": POLICY, "referrer-policy": "no-referrer" };

export function serveConsole(app: FastifyInstance): void {
  app.get("/", (_, reply) => sendFile(reply, "index.html", "the console has not been built: run `npm run build`"));
  app.get("/licenses.txt", (_, reply) => sendFile(reply, "licenses.txt"));
  app.get<{ Params: { name: string } }>("/assets/:name", ({ params: { name } }, reply) =>
    ASSET.test(name) ? sendFile(reply, `assets/${name}`) : reply.callNotFound(),
  );
}

/** An asset's name has a hash of its content, so a browser may keep it. The rest keep the gateway's `no-store`. */
async function sendFile(
  reply: FastifyReply,
  path: string,
  ifMissing = "the console has no such file; reload the page",
) {
  const caching = path.startsWith("assets/") ? { maxAge: "1y", immutable: true } : { cacheControl: false };
  const file = await send(reply.request.raw, path, { root: ROOT, acceptRanges: false, ...caching });
  if (file.statusCode === 404) throw new Refusal("not-found", ifMissing);
  return reply
    .code(file.statusCode)
    .headers({ ...file.headers, ...HEADERS })
    .send(file.stream);
}
