import { distance as editDistance } from "fastest-levenshtein";

/** The candidate that `text` was most likely meant to be, if any is close. Case, `-` and `_` do not count. */
export function nearest(text: string, candidates: readonly string[]): string | undefined {
  const typed = fold(text).slice(0, 100);
  const scored = candidates.map((candidate) => {
    const right = fold(candidate);
    const distance = editDistance(typed, right);
    const overlaps = Math.min(typed.length, right.length) >= 3 && (typed.includes(right) || right.includes(typed));
    return { candidate, distance, isClose: overlaps || distance <= Math.max(2, right.length / 3) };
  });
  return scored.filter(({ isClose }) => isClose).sort((a, b) => a.distance - b.distance)[0]?.candidate;
}

/** The end of a message about an unknown name: a suggestion, or else `otherwise`. */
export function didYouMean(text: string, candidates: readonly string[], otherwise: string): string {
  const candidate = nearest(text, candidates);
  return candidate === undefined ? otherwise : `did you mean ${candidate}?`;
}

export function fold(name: string): string {
  return name.toLowerCase().replace(/[-_\s]/g, "");
}
