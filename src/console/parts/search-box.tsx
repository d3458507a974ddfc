import { useEffect, useRef } from "react";
import { go, usePlace } from "../place.ts";
import { Icon } from "./icon.tsx";

/** Edits the URL's `search`. The key `/` leads to it. */
export function SearchBox({ onDown }: { onDown?(): void }) {
  const place = usePlace();
  const input = useRef<HTMLInputElement>(null);
  /** All that is typed at one time is one step for Back. */
  const isTyping = useRef(false);
  useEffect(() => {
    const ending = new AbortController();
    const focus = (event: KeyboardEvent): void => {
      if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", focus, ending);
    addEventListener("popstate", () => (isTyping.current = false), ending);
    return () => ending.abort();
  }, []);
  return (
    <label className="field search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        aria-label="Search"
        aria-keyshortcuts="/"
        placeholder="Search"
        spellCheck={false}
        value={place.search ?? ""}
        onChange={({ target }) => {
          go({ ...place, search: target.value }, isTyping.current ? "replace" : "push");
          isTyping.current = true;
        }}
        onBlur={() => (isTyping.current = false)}
        onKeyDown={(event) => {
          if (event.key !== "ArrowDown" || !onDown) return;
          event.preventDefault();
          onDown();
        }}
      />
      <kbd>/</kbd>
    </label>
  );
}
