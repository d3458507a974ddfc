import { z } from "zod";
import { firstProblem } from "../../../../api/check.ts";
import { orUndefined } from "../../../../api/errors.ts";
import { formatTime } from "./go-text.ts";

/** How Go writes a time that was never set. */
const ZERO_TIME = "0001-01-01T00:00:00Z";

/** The server leaves out some zero values, and writes `null` for an empty list. */
function orZero<Value>(schema: z.ZodType<Value>, zero: Value): z.ZodType<Value> {
  return schema.nullish().transform((value) => value ?? zero);
}

const text = orZero(z.string(), "");
const count = orZero(z.int(), 0);
const flag = orZero(z.boolean(), false);
const rate = orZero(z.number().transform(Math.fround).refine(Number.isFinite, "Too big for a float32"), 0);
/** A time is cut to whole seconds, as in a status, so that a stored time and a scraped time compare as equal. */
const time = orZero(z.iso.datetime({ offset: true }), ZERO_TIME)
  .transform((given) => formatTime(new Date(given)))
  .transform((seconds) => (seconds === ZERO_TIME ? undefined : seconds));

const replicaSchema = z.object({
  /** The engine pod's name. */
  replicaId: text,
  /** The engine pod's namespace. */
  tenant: text,
  cacheMemoryBytes: count,
  hitRate: rate,
  pressure: rate,
  /** Undefined until the replica has reported its statistics. */
  lastUpdate: time,
  prefixCount: count,
  lastEventAt: time,
  t2HitTokens: count,
  t2QueryTokens: count,
});
export type Replica = z.infer<typeof replicaSchema>;

const tenantSchema = z.object({ tenantId: text, indexEntries: count, hitRate: rate, hitRateReported: flag });

const snapshotSchema = z.object({
  replicas: orZero(z.array(replicaSchema), []),
  tenants: orZero(z.array(tenantSchema), []),
  totalPrefixes: count,
  hotPrefixes: count,
});
export type Snapshot = z.infer<typeof snapshotSchema>;

/** Reads the body of `GET /snapshot`. What it throws quotes nothing of the body. */
export function parseSnapshot(body: string): Snapshot {
  const json = orUndefined((): object => JSON.parse(body));
  if (json === undefined) throw new TypeError("it is not JSON");
  const { data, error } = snapshotSchema.safeParse(json);
  if (!data) throw new TypeError(firstProblem(error));
  // Another endpoint's `{"status":"ok"}` would otherwise read as an empty index, and zero every status.
  if (!Object.keys(data).some((field) => field in json)) throw new TypeError("it has none of a snapshot's fields");
  // The server writes both lists even when they are empty.
  const absent = ["replicas", "tenants"].find((list) => !(list in json));
  if (absent) throw new TypeError(`it lacks the list of ${absent}`);
  return data;
}
