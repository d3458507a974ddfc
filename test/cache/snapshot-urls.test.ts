import { expect, test } from "vitest";
import { UsageError } from "../../api/errors.ts";
import { checkSnapshotUrls } from "../../internal/topics/cache/options.ts";

const cluster = (name) => ({ name, claim: { kind: "kubernetes", name } });
const ONE = [cluster("eu-1")];
const TWO = [...ONE, cluster("us-1")];
const URL = "http://bus:hunter2@127.0.0.1/snapshot?next=http://127.0.0.1";

test.each([
  [[URL], ONE],
  [[`eu-1=${URL}`, `us-1=${URL}`], TWO],
])("%j is accepted", (cacheSnapshotUrls, sources) => {
  expect(() => checkSnapshotUrls({ cacheSnapshotUrls }, sources)).not.toThrow();
});

test.each([
  [["bus:hunter2@127.0.0.1"], ONE, /starts with http/],
  [["http://bus:hunter2@"], ONE, /starts with http/],
  [[URL], TWO, /must name its source.*"eu-1", "us-1"/],
  [[`eu-2=${URL}`], ONE, /must name its source/],
  [[URL, `eu-1=${URL}`], ONE, /two cache snapshot URLs/],
  [[URL], [{ name: "kcp", claim: { kind: "kcp" } }], /is kcp/],
])("%j is refused without being quoted", (cacheSnapshotUrls, sources, message) => {
  const check = () => checkSnapshotUrls({ cacheSnapshotUrls }, sources);
  expect(check).toThrow(UsageError);
  expect(check).toThrow(message);
  expect(check).not.toThrow(/hunter2/);
});
