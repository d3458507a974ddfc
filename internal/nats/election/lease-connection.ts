import { messageOf } from "../../../api/errors.ts";
import { type BackoffPolicy, retry } from "../../async/index.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import type { Link } from "../connection/link.ts";
import type { Renewals } from "./lease.ts";
import { LeaseBucket, type WithRoom } from "./lease-bucket.ts";

const OPENING_BACKOFF: BackoffPolicy = { initialMs: 1_000, maxMs: 60_000 };

/**
 * Opens a second connection to NATS that carries nothing but renewals, so that they never queue behind data or requests.
 * It is closed along with the main connection, and is used only while both are up.
 */
export function renewalsBeside(
  main: Link,
  open: (signal: AbortSignal) => Promise<Link>,
  withRoom: WithRoom,
  signal: AbortSignal,
): Renewals {
  const failureLog = new FailureLog(main.log, "opening the connection for renewals of leases");
  let own: { readonly link: Link; readonly bucket: LeaseBucket } | undefined;
  const onFailure = (error: unknown): void => void (signal.aborted || failureLog.report(messageOf(error)));
  const opened = (link: Link): void => {
    failureLog.clear();
    own = { link, bucket: new LeaseBucket(link, withRoom) };
    void main.connection.closed().then(() => link.connection.close());
  };
  retry(() => open(signal), { signal, backoff: OPENING_BACKOFF, onFailure }).then(opened, () => {});
  // A leader that nobody can ask must lose its lease.
  return () => (main.connected && own?.link.connected ? own.bucket : undefined);
}
