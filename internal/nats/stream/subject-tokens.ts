import type { Msg } from "@nats-io/transport-node";
import { textOf } from "../connection/messages.ts";
import { rawPartsOf } from "../connection/nats-internals.ts";

export const DOT = 46;

/**
 * Splits the subjects of one message after another. A token that repeats the last subject's is the same string, and no
 * token is a slice, so the addresses that a ledger keeps share their workspaces and hold no subject in memory.
 */
export class SubjectTokens {
  readonly #tokens: string[] = [];

  /** The list is valid until the next call. Each byte becomes one character, as the bus's own subjects are ASCII. */
  of(message: Msg): readonly string[] {
    const { subject } = rawPartsOf(message);
    const tokens = this.#tokens;
    let count = 0;
    for (let start = 0, end = 0; start <= subject.length; start = ++end) {
      const before = tokens[count] ?? "";
      let isSame = true;
      for (; end < subject.length && subject[end] !== DOT; end++)
        isSame &&= end - start < before.length && subject[end] === before.charCodeAt(end - start);
      tokens[count++] = isSame && end - start === before.length ? before : textOf(subject, "latin1", start, end);
    }
    if (tokens.length > count) tokens.length = count;
    return tokens;
  }
}
