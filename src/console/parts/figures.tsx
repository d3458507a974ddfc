interface Figure {
  readonly label: string;
  /** Undefined while it is not known, which is never drawn as 0. */
  readonly value: string | undefined;
  readonly isBad?: boolean;
}

export function Figures({ figures, className }: { figures: readonly Figure[]; className: string }) {
  return (
    <dl className={`figures ${className}`}>
      {figures.map(({ label, value, isBad }) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd className={value === undefined ? "dim" : isBad ? "yellow" : undefined}>{value ?? "unknown"}</dd>
        </div>
      ))}
    </dl>
  );
}
