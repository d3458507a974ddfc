import { z } from "zod";
import { dataForms, type TopicFormat } from "./changes.ts";

const kindSchema = z.enum(["vllm", "mooncake"]);
const engineIdentitySchema = z.object({ podIP: z.string() });
const engineDataSchema = z.union(
  dataForms({ kind: kindSchema }, { engine: engineIdentitySchema }, { engine: engineIdentitySchema }),
);

export const enginesFormat: TopicFormat<z.infer<typeof engineDataSchema>> = {
  schema: engineDataSchema,
  group: { identifies: true, label: (kind) => (z.validate(kindSchema, kind) ? { kind } : undefined) },
  truncate: ({ engine: { podIP } }) => ({ engine: { podIP } }),
};
