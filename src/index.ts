export type { TopicDeclaration } from "../internal/topics/declared/declaration.ts";
export * from "./client/index.ts";
export { type Bus, createBus } from "./server/bus.ts";
export type { Readiness } from "./server/readiness.ts";
export type { BusOptions, SourceOptions } from "./settings/options.ts";
