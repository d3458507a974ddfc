const PATHS = {
  bus: "M5 12h14M8 12V7m4 5v5m4-5V7",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M15.5 15.5L20 20",
  down: "M7 10l5 5 5-5",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  done: "M5 13l5 5 9-11",
  filter: "M4 7h16M7 12h10M10 17h4",
  leave: "M10 4H5v16h5M10 12h10m-4-4l4 4-4 4",
  warning: "M12 4l9 16H3zM12 10v4m0 3v.01",
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  empty: "M4 13l3-8h10l3 8v6H4zM4 13h5l1 2h4l1-2h5",
  busy: "M12 4a8 8 0 1 1-8 8",
  system: "M4 5h16v11H4zM9 20h6m-3-4v4",
  light: "M8 12a4 4 0 1 0 8 0a4 4 0 1 0-8 0M12 3v1m0 16v1M3 12h1m16 0h1M5.5 5.5l1 1m11 11l1 1m0-13l-1 1m-11 11l-1 1",
  dark: "M20 14a8 8 0 1 1-10-10a7 7 0 0 0 10 10z",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
