// Loaded into `contractbus serve` or `gateway`. It answers any call with the process's memory after a full garbage collection.
import { Session } from "node:inspector/promises";

process.on("message", async () => {
  const session = new Session();
  session.connect();
  await session.post("HeapProfiler.collectGarbage");
  setImmediate(() => {
    session.disconnect();
    process.send({ result: process.memoryUsage() });
  });
});
process.channel.unref();
