import { defineConfig } from "vite";

// Any other value, such as a test runner's, would bundle React's development build.
process.env.NODE_ENV = "production";

export default defineConfig({
  // Relative addresses work behind a proxy's path prefix.
  base: "./",
  logLevel: "warn",
  build: {
    outDir: "../../dist/console",
    emptyOutDir: true,
    license: { fileName: "licenses.txt" },
    modulePreload: false,
    reportCompressedSize: false,
    // One script loads over one connection, and no part of it goes missing when the gateway is upgraded.
    chunkSizeWarningLimit: 800,
  },
});
