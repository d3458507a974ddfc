import { afterAll, vi } from "vitest";
import { cleanUpFile } from "./cleanup.ts";

// The next file runs in the same process, with the same modules.
afterAll(async () => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
  await cleanUpFile();
});
