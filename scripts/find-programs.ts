// Fetches what the tests run before they start, so that the wait shows and a failure is reported once.
import { messageOf } from "../api/errors.ts";
import { findProgram } from "../internal/local-servers/programs.ts";

try {
  for (const name of ["etcd", "kube-apiserver", "kubectl", "helm", "nats-server"] as const) {
    console.error(`Using ${await findProgram(name, { onProgress: console.error })}`);
  }
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}
