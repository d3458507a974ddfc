// Gives a running `serve` the declared topics of its settings file, whenever that changes.
import { statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { messageOf, UsageError } from "../../api/errors.ts";
import type { Logger } from "../../internal/runtime/telemetry.ts";
import type { EmbeddedBus } from "../server/bus.ts";
import { builtInTopicsOf } from "../settings/built-in-topics.ts";
import { followFile } from "../settings/follow.ts";
import { busOptionsOf } from "../settings/read.ts";

const RELOADED = ["kind", "declare"];

type Settings = Readonly<Record<string, unknown>>;

interface Reloading {
  readonly path: string;
  /** What the process started with. */
  readonly settings: Settings;
  /** Throws if the settings are wrong. */
  read(): Settings;
  readonly bus: EmbeddedBus;
  readonly logger: Logger;
}

/** Reloads on SIGHUP, and when the file changes, until `signal` aborts. Other settings wait for a restart. */
export function reloadOnChange({ path, settings, read, bus, logger }: Reloading, signal: AbortSignal): void {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) {
    process.on("SIGHUP", () =>
      logger.warn({ path }, "cannot read the settings again, since they are in no regular file"),
    );
    return;
  }
  let last: Settings | undefined = settings;
  const reload = (isAskedFor: boolean): void => {
    if (signal.aborted) return;
    try {
      const next = read();
      if (!isAskedFor && isDeepStrictEqual(next, last)) return;
      // A shell empties a file before the program that fills it has printed anything.
      if (statSync(path).size === 0) throw new UsageError(`${path} is empty; to drop every topic, write declare: {}`);
      bus.redeclare(busOptionsOf(next));
      last = next;
      logger.info({ path }, "reloaded the declared topics");
      const waiting = differences(settings, next);
      if (waiting.length > 0) logger.warn({ settings: waiting }, "these settings have changed, and need a restart");
    } catch (error) {
      last = undefined;
      logger.error({ cause: messageOf(error) }, "refused the settings file; the topics stay as they were");
      bus.refuseSettings(messageOf(error));
    }
  };
  process.on("SIGHUP", () => reload(true));
  void followFile(path, () => reload(false), signal);
}

/** The keys, since a value may be a secret. */
function differences(...both: [Settings, Settings]): string[] {
  const [one = {}, other = {}] = both.map(
    (each): Settings => ({ ...each, topics: builtInTopicsOf(busOptionsOf(each)) }),
  );
  const keys = Object.keys({ ...one, ...other }).filter((key) => !RELOADED.includes(key));
  return keys.filter((key) => !isDeepStrictEqual(one[key], other[key]));
}
