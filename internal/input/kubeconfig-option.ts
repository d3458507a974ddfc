import type { z } from "zod";
import { text } from "./option-rules.ts";

/** What the library's `kubeconfig` option takes. */
export type KubeconfigOption = string;

export const kubeconfigRule: z.ZodType<KubeconfigOption> = text;
