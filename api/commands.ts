import type { ContractEventSpec, ContractEventStatus } from "./resources.ts";

/** Names an event. With `uid`, a write never lands on a later event of the same name. */
export interface EventRef {
  name: string;
  uid?: string;
}

export interface ContractRef {
  name: string;
  uid: string;
}

export interface NewEvent {
  name: string;
  labels?: Record<string, string>;
  spec: ContractEventSpec;
}

/** A write, as its verb and the JSON body of its request. */
export type Command =
  | { verb: "create" | "apply"; body: NewEvent }
  | { verb: "delete"; body: EventRef }
  | { verb: "set-owner"; body: EventRef & { contract: ContractRef } }
  | { verb: "set-status"; body: EventRef & { status: ContractEventStatus } };
