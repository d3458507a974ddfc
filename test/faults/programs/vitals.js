// Loaded into each process before its own code, so that the soak measures them all in one way.
import { readdirSync } from "node:fs";

process.on("message", ({ wantsVitals }) => {
  if (!wantsVitals) return;
  globalThis.gc();
  const { heapUsed, external, rss } = process.memoryUsage();
  const descriptors = readdirSync("/dev/fd").length;
  process.send({ vitals: { heapBytes: heapUsed + external, residentBytes: rss, descriptors } });
});
process.channel.unref();
