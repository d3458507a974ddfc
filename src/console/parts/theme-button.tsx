import { useLayoutEffect, useState } from "react";
import { orUndefined } from "../../../api/errors.ts";
import { Icon } from "./icon.tsx";

const KEY = "contractbus theme";
const NEXT = { system: "light", light: "dark", dark: "system" } as const;

export function ThemeButton() {
  const [theme, setTheme] = useState<keyof typeof NEXT>(() => {
    const stored = orUndefined(() => localStorage.getItem(KEY));
    return stored === "light" || stored === "dark" ? stored : "system";
  });
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  const change = (): void => {
    setTheme(NEXT[theme]);
    orUndefined(() => localStorage.setItem(KEY, NEXT[theme]));
  };
  const label = `Theme: ${theme}. Change to ${NEXT[theme]}`;
  return (
    <button type="button" className="quiet" aria-label={label} title={label} onClick={change}>
      <Icon name={theme} />
    </button>
  );
}
