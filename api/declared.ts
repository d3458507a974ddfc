// Every declared topic has the same format, so a client reads any of them without knowing its declaration.
import * as z from "zod";
import { dataForms, type TopicFormat } from "./changes.ts";
import { type AnyObject, anyObjectSchema, identityOf, objectIdentitySchema } from "./kubernetes.ts";

const joinedSchema = z.record(z.string(), z.union([anyObjectSchema, z.null(), z.array(anyObjectSchema)]));

/** Stands for a declared topic wherever a type takes a topic's name, as in `Change<Declared<V1Pod>>`. */
export interface Declared<Main = AnyObject, Joined = z.infer<typeof joinedSchema>> {
  object: Main;
  joined: Joined;
}

const declaredDataSchema = z.union(
  dataForms(
    {},
    {
      object: anyObjectSchema,
      joined: joinedSchema.describe("By the join's name: an object, null, or a list of those that exist."),
    },
    { object: objectIdentitySchema, joined: z.strictObject({}) },
  ),
);
type Forms = z.infer<typeof declaredDataSchema>;

/** A truncated record keeps its object's identity, and nothing that was joined. */
export type DeclaredData<Main, Joined> =
  | ({ workspace: string; name: string; uid: string; gone: false; truncated?: false | undefined } & Declared<
      Main,
      Joined
    >)
  | Extract<Forms, { gone: true } | { truncated: true }>;

export const declaredFormat: TopicFormat<Forms> = {
  schema: declaredDataSchema,
  labels: ["object", "metadata", "labels"],
  truncate: ({ object }) => ({ object: identityOf(object), joined: {} }),
};
