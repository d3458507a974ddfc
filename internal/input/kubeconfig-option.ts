import { z } from "zod";
import { either, text } from "./option-rules.ts";

/**
 * A `KubeConfig` of `@kubernetes/client-node` 1.x. The type is structural, so that an object from any installed copy
 * fits, and so that a program which passes a path does not have to compile that package's types.
 */
export interface KubeConfigObject {
  getClusters(): readonly { readonly name: string; readonly server: string }[];
  getUsers(): readonly { readonly name: string }[];
  getContexts(): readonly { readonly name: string; readonly cluster: string; readonly user?: string }[];
  getCurrentContext(): string;
  applyToHTTPSOptions(options: object): Promise<void>;
}

/** The library's `kubeconfig` option takes the path of a file, or the caller's own object. */
export type KubeconfigOption = string | KubeConfigObject;

const METHODS = ["getClusters", "getUsers", "getContexts", "getCurrentContext", "applyToHTTPSOptions"];
const methodsOf = (value: unknown) => METHODS.filter((name) => typeof Object(value)[name] === "function");

export const kubeconfigRule: z.ZodType<KubeconfigOption> = either(
  (value) => methodsOf(value).length > 0,
  z.custom<KubeConfigObject>(
    (value) => methodsOf(value).length === METHODS.length,
    "must be a path, or a KubeConfig of @kubernetes/client-node 1.0 or later",
  ),
  text,
);
