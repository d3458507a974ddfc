import type { ComponentProps, MouseEvent } from "react";
import { go, hrefOf, type Place } from "../place.ts";

interface LinkProps extends Omit<ComponentProps<"a">, "href"> {
  readonly to: Place;
  readonly isCurrent?: boolean;
}

/** Its address is always a query of this page, so no record's text can lead elsewhere. */
export function Link({ to, isCurrent, onClick, ...rest }: LinkProps) {
  const follow = (event: MouseEvent<HTMLAnchorElement>): void => {
    event.stopPropagation();
    if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    onClick?.(event);
    go(to);
  };
  return <a {...rest} href={hrefOf(to)} aria-current={isCurrent ? "page" : undefined} onClick={follow} />;
}
