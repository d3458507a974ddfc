import { isIPv6 } from "node:net";
import { boundedGet, HttpError } from "../../../input/bounded-request.ts";
import type { MasterPod } from "../engine-pods.ts";
import { readSegmentDetails, readSegmentNames, type Segment } from "../segments.ts";

const TIMEOUT_MS = 2_000;
/** This is room for about 40,000 segments. */
const MAX_DETAILS_BYTES = 16 * 1024 * 1024;
/** This is room for over 100,000 segments. */
const MAX_NAMES_BYTES = 4 * 1024 * 1024;

export function originOf({ engine: { podIP, httpPort } }: MasterPod): string {
  return `http://${isIPv6(podIP) ? `[${podIP}]` : podIP}:${httpPort}`;
}

/** Rejects with a HttpError, as for a standby's 503, or with a TypeError if the reply is no whole list of segments. */
export async function listSegments(master: MasterPod, signal: AbortSignal): Promise<Segment[]> {
  const get = (path: string, maxBytes: number): Promise<string> =>
    boundedGet(originOf(master) + path, { timeoutMs: TIMEOUT_MS, maxBytes, signal });
  const details = await get("/get_segments_detail", MAX_DETAILS_BYTES).catch((error: unknown) => {
    if (error instanceof HttpError && error.status === 404) return undefined;
    throw error;
  });
  if (details !== undefined) return readSegmentDetails(details);
  // An older master has no details, and gives only the segments' names.
  return readSegmentNames(await get("/get_all_segments", MAX_NAMES_BYTES));
}
