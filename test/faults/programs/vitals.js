// Loaded into each process before its own code, so that the soak measures them all in one way.
import { readdirSync } from "node:fs";

process.on("message", ({ question }) => {
  if (question === "nothing") process.send({ answer: {} });
  if (question !== "vitals") return;
  globalThis.gc();
  const { heapUsed, external, rss } = process.memoryUsage();
  const descriptors = readdirSync("/dev/fd").length;
  process.send({ answer: { heapBytes: heapUsed + external, residentBytes: rss, descriptors } });
});
process.channel.unref();
