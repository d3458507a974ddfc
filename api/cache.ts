import { z } from "zod";
import { dataForms, type TopicFormat } from "./changes.ts";
import { identityOf, objectIdentitySchema } from "./kubernetes.ts";

const KIND_OF_GROUP = new Map([
  ["index", "CacheIndex"],
  ["backends", "CacheBackend"],
  ["tenants", "CacheTenant"],
]);

const cacheDataSchema = z.union(
  dataForms({ kind: z.string() }, { object: objectIdentitySchema }, { object: objectIdentitySchema }),
);

export const cacheFormat: TopicFormat<z.infer<typeof cacheDataSchema>> = {
  schema: cacheDataSchema,
  group: {
    identifies: true,
    label(group) {
      const kind = KIND_OF_GROUP.get(group);
      return kind === undefined ? undefined : { kind };
    },
  },
  truncate: ({ object }) => ({ object: identityOf(object) }),
};
