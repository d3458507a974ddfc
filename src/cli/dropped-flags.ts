import type { Command } from "commander";
import { UsageError } from "../../api/errors.ts";
import { warn } from "./output/terminal.ts";

type Flags = Readonly<Record<string, unknown>>;

/** Each entry says when a flag has no effect, and why. It only warns, so that a script with the flag still runs. */
const IDLE_FLAGS: readonly { isIdle(flags: Flags): unknown; warning: string }[] = [
  {
    isIdle: ({ groupKey }) => groupKey,
    warning: "--group-key has no effect: only a program that joins a group needs it",
  },
  {
    isIdle: ({ tls, tlsCa, tlsCert, tlsKey }) => tls === false && (tlsCa ?? tlsCert ?? tlsKey),
    warning: "--tls=false has no effect: --tls-ca, --tls-cert and --tls-key each require TLS",
  },
  { isIdle: ({ remove, json }) => remove && json, warning: "--json has no effect with --remove" },
];

/**
 * Commander keeps only the last value of a repeated flag, and takes the flag that follows for a missing value.
 * This makes the command refuse both mistakes, and warn of a flag that has no effect. No message quotes a value.
 */
export function reportDroppedFlags(command: Command, args: readonly string[]): void {
  const given = new Map<string, string | boolean>();
  const isFlag = (text: string): boolean =>
    args.includes(text) && command.options.some(({ long, short }) => long === text || short === text);
  for (const option of command.options) {
    command.on(`option:${option.name()}`, (value: string | boolean = !option.negate) => {
      if (typeof value === "string" && isFlag(value))
        throw new UsageError(`${option.long} needs a value before ${value}`);
      const earlier = given.get(option.attributeName()) ?? value;
      // Only a flag that repeats has a parser, which gathers its values.
      if (earlier !== value && !option.parseArg) {
        throw new UsageError(`${option.long?.replace(/^--no-/, "--")} is given twice, with different values; keep one`);
      }
      given.set(option.attributeName(), value);
    });
  }
  command.hook("preAction", () => {
    for (const { isIdle, warning } of IDLE_FLAGS) if (isIdle(command.opts())) warn(warning);
  });
}
