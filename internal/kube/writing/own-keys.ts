import { z } from "zod";
import type { OwnKeys } from "../../../api/event-metadata.ts";
import type { AnyObject } from "../../../api/kubernetes.ts";
import { FIELD_MANAGER } from "./event-requests.ts";

const fields = z.record(z.string(), z.unknown()).optional();
const ownEntrySchema = z.object({
  manager: z.literal(FIELD_MANAGER),
  fieldsV1: z.object({ "f:metadata": z.object({ "f:labels": fields, "f:annotations": fields }) }),
});

/** The labels and annotations that the bus set, by the API server's own record of who set what. */
export function ownKeysOf({ metadata: { managedFields } }: AnyObject): OwnKeys {
  const entries: unknown[] = Array.isArray(managedFields) ? managedFields : [];
  const own = entries.flatMap((entry) => ownEntrySchema.safeParse(entry).data?.fieldsV1["f:metadata"] ?? []);
  const keysOf = (map: "f:labels" | "f:annotations"): string[] =>
    own.flatMap((metadata) => Object.keys(metadata[map] ?? {})).flatMap((field) => /^f:(.+)/.exec(field)?.[1] ?? []);
  return { labels: keysOf("f:labels"), annotations: keysOf("f:annotations") };
}
