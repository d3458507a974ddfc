import * as z from "zod";
import { dataForms, type TopicFormat } from "./changes.ts";
import { stringMapSchema } from "./kubernetes.ts";

/** The name of the one `mooncake` record, whichever pod it stands for. */
export const MASTER_NAME = "master";

const resolutionSchema = z.discriminatedUnion("resolved", [
  z.object({
    resolved: z.literal(true),
    source: z.literal("master-segment"),
    transportEndpoint: z.string().describe("The segment's te_endpoint, or its name where the master gives none."),
    host: z.string(),
    transferPort: z.int(),
  }),
  z.object({ resolved: z.literal(false), source: z.literal("unresolved") }),
]);
export type MooncakeResolution = z.infer<typeof resolutionSchema>;

const vllmSchema = z.object({
  podIP: z.string(),
  zmqPort: z.int().describe("0 if no container port has the name."),
  labels: stringMapSchema,
  mooncake: resolutionSchema,
});
export type VllmEngine = z.infer<typeof vllmSchema>;

const masterSchema = z.object({
  pod: z.string(),
  podIP: z.string(),
  httpPort: z.int(),
  rpcPort: z.int(),
  labels: stringMapSchema,
});
export type MooncakeMasterEngine = z.infer<typeof masterSchema>;

const cut = { engine: z.object({ podIP: z.string() }) };
const engineDataSchema = z.union([
  ...dataForms({ kind: z.literal("vllm") }, { engine: vllmSchema }, cut),
  ...dataForms({ kind: z.literal("mooncake") }, { engine: masterSchema }, cut),
]);

export const enginesFormat: TopicFormat<z.infer<typeof engineDataSchema>> = {
  schema: engineDataSchema,
  labels: ["engine", "labels"],
  category: { identifies: true, label: (kind) => (kind === "vllm" || kind === "mooncake" ? { kind } : undefined) },
  truncate: ({ engine: { podIP } }) => ({ engine: { podIP } }),
};
