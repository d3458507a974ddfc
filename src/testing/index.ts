export { createTestBus, type TestBus, type TestBusOptions, type TestObject, type TestWorkspace } from "./test-bus.ts";
