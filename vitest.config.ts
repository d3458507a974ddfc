import { defineConfig } from "vitest/config";

/** Folders of test/ that need more time or other programs. Each runs only when named: `vitest run test/kcp`. */
const EXTRA_SUITES = [
  "kcp",
  "any-kind",
  "gateway",
  "console",
  "groups",
  "protocol",
  "faults",
  "jetstream",
  "permissions",
  "upgrade",
  "traces",
  "clustered",
  "current-nats",
  "languages",
  "conformance",
  "nats-cli",
  "alerts",
  "package",
  "bench",
];

const isNamed = (suite: string): boolean => process.argv.some((arg) => `/${arg}/`.includes(`/test/${suite}/`));

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: EXTRA_SUITES.filter((suite) => !isNamed(suite)).map((suite) => `test/${suite}/**`),
    globalSetup: "test/support/global-setup.ts",
    setupFiles: "test/support/file-setup.ts",
    // Most tests wait on servers, so even two cores have room for more than one file at a time.
    maxWorkers: 3,
    // Loading the source anew for each file would take a fifth of the run. So a test cannot use `vi.mock`.
    isolate: false,
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000, interval: 25 } },
  },
});
