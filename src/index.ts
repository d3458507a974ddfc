export * from "./client/index.ts";
export { type Bus, createBus } from "./server/bus.ts";
export type { BusOptions, SourceOptions } from "./server/options.ts";
export type { Readiness } from "./server/readiness.ts";
