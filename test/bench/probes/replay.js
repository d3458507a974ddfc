// What the Go and Python clients' replay programs do, on the TypeScript client.
import { connect } from "contractbus/client";

const [servers, workspace] = process.argv.slice(2);
const bus = await connect({ servers });
const startedAt = performance.now();
let records = 0;
for await (const item of bus.workspace(workspace).events.watch()) {
  if (item.type === "synced") break;
  if (item.type === "change") records++;
}
console.log(JSON.stringify({ records, seconds: (performance.now() - startedAt) / 1_000 }));
await bus.close();
