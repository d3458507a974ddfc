export type { TestObject } from "./memory-source.ts";
export { createTestBus, type TestBus, type TestBusOptions, type TestWorkspace } from "./test-bus.ts";
