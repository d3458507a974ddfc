import { type MouseEvent, useEffect, useState } from "react";
import { Icon } from "./icon.tsx";

const TOLD_MS = 2_000;

/** It stands just before the element that shows `text`. */
export function CopyButton({ text, label }: { text: string; label: string }) {
  const [outcome, setOutcome] = useState<string>();
  useEffect(() => {
    const timer = outcome && setTimeout(() => setOutcome(undefined), TOLD_MS);
    return () => clearTimeout(timer);
  }, [outcome]);
  const copy = async ({ currentTarget: { nextElementSibling: shown } }: MouseEvent): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text);
      setOutcome("Copied");
    } catch {
      // A page on plain HTTP has no clipboard.
      if (shown) getSelection()?.selectAllChildren(shown);
      setOutcome("Selected: copy it by hand");
    }
  };
  return (
    <button type="button" className="copy" title="Copy" onClick={copy}>
      <Icon name={outcome ? "done" : "copy"} />
      <span className="unseen">Copy {label}</span>
      <span aria-live="polite">{outcome}</span>
    </button>
  );
}
