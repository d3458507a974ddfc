// What a group's member knows of one source, and what it decides from that. No I/O.
import type { LeaderStatus } from "../../../remote/questions.ts";

/** A message with a lower term than this, after this sequence, is a deposed leader's. */
interface Watermark {
  readonly term: number;
  readonly sequence: number;
  /** False after a failure: the stream may have been replaced, and the sequences of a new stream repeat. */
  readonly isOfThisStream: boolean;
}

export type SourceState =
  /** No leader has been synced since the member joined, or since the group started over. */
  | { readonly type: "unknown" }
  /** The consumer may have messages pending. */
  | { readonly type: "behind"; readonly mark: Watermark }
  /** Nothing was pending while the leader was synced, but messages may still have been on their way. */
  | { readonly type: "drained"; readonly mark: Watermark }
  /** One poll later, those messages have arrived. */
  | { readonly type: "synced"; readonly mark: Watermark };

export type SourceEvent =
  | { readonly type: "polled"; readonly leader: LeaderStatus; readonly pending: number }
  | { readonly type: "message"; readonly term: number; readonly sequence: number }
  /** The member is `interrupted` by a failed poll or a lost connection. */
  | { readonly type: "pull-failed" | "interrupted" };

export const UNKNOWN: SourceState = { type: "unknown" };

export function step(state: SourceState, event: SourceEvent): SourceState {
  if (event.type === "polled" && event.leader.synced) {
    const mark = { term: event.leader.term, sequence: event.leader.sequence, isOfThisStream: true };
    if (state.type === "drained" || state.type === "synced") return { type: "synced", mark };
    return { type: event.pending === 0 ? "drained" : "behind", mark };
  }
  if (state.type === "unknown") return state;
  const { type, mark } = state;
  switch (event.type) {
    case "polled":
      return { type: "behind", mark };
    case "message": {
      const { term, sequence } = event;
      return term > mark.term && sequence > mark.sequence ? { type, mark: { ...mark, term, sequence } } : state;
    }
    case "pull-failed":
      return { type, mark: { ...mark, isOfThisStream: false } };
    case "interrupted":
      return { type: "behind", mark: { ...mark, isOfThisStream: false } };
  }
}

/** Whether a deposed leader may have written the message. Only a gone is unsafe to act on while that is unknown. */
export function isSuspect(
  state: SourceState,
  { term, gone }: { term: number; gone: boolean },
  sequence: number,
): boolean {
  if (state.type === "unknown") return gone;
  const { mark } = state;
  return term < mark.term && (sequence > mark.sequence || (gone && !mark.isOfThisStream));
}
