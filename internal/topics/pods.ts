import { z } from "zod";
import { checker } from "../../api/check.ts";
import { type Resource, stringMapSchema } from "../../api/kubernetes.ts";

export const PODS: Resource = { group: "", version: "v1", plural: "pods", kind: "Pod" };

const portSchema = z.object({ name: z.string().optional(), containerPort: z.int() });
const containersSchema = z.array(z.object({ ports: z.array(portSchema).nullish() })).nullish();

/** The fields of a pod that discovery reads. */
const podSchema = z.object({
  metadata: z.object({ name: z.string(), uid: z.string(), labels: stringMapSchema.optional() }),
  spec: z.object({ containers: containersSchema }).optional(),
  status: z
    .object({
      phase: z.string().optional(),
      podIP: z.string().optional(),
      podIPs: z.array(z.object({ ip: z.string() })).optional(),
      conditions: z.array(z.object({ type: z.string(), status: z.string() })).optional(),
      containerStatuses: z.array(z.object({ name: z.string(), ready: z.boolean().optional() })).optional(),
    })
    .optional(),
});
export type Pod = z.infer<typeof podSchema>;

export const checkPod = checker(podSchema);
