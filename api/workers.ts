import { z } from "zod";
import { dataForms, type TopicFormat } from "./changes.ts";

const workerIdentitySchema = z.object({ id: z.string(), pod: z.string(), podUid: z.string() });
const workerDataSchema = z.union(dataForms({}, { worker: workerIdentitySchema }, { worker: workerIdentitySchema }));

export const workersFormat: TopicFormat<z.infer<typeof workerDataSchema>> = {
  schema: workerDataSchema,
  truncate: ({ worker: { id, pod, podUid } }) => ({ worker: { id, pod, podUid } }),
};
