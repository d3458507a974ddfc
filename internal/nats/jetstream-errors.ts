import { JetStreamApiError } from "@nats-io/jetstream";

const CODES = {
  "not-enabled": [10039, 10076],
  "no-stream": [10059],
  "no-consumer": [10014],
  "consumer-exists": [10013, 10148],
  "too-many-consumers": [10026],
  "subjects-taken": [10065],
  "no-message": [10037, 10043, 10057],
  /** The second is a clustered stream's answer while another write to the subject is under way. */
  "wrong-sequence": [10071, 10164],
};

export function isJetStreamCode(code: number | undefined, kind: keyof typeof CODES): boolean {
  return code !== undefined && CODES[kind].includes(code);
}

export function isJetStreamError(error: unknown, kind: keyof typeof CODES): boolean {
  return error instanceof JetStreamApiError && isJetStreamCode(error.code, kind);
}

/** Resolves with undefined where the request fails in this one way. */
export async function unless<Value>(kind: keyof typeof CODES, request: Promise<Value>): Promise<Value | undefined> {
  try {
    return await request;
  } catch (error) {
    if (isJetStreamError(error, kind)) return undefined;
    throw error;
  }
}
