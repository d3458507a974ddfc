import { readFile } from "node:fs/promises";
import { codeOf, messageOf } from "../../../../api/errors.ts";
import { boundedGet, HTTP_FAILURES, HttpError } from "../../../input/bounded-request.ts";
import { FailureLog, type Metric, type Telemetry } from "../../../runtime/telemetry.ts";
import { parseSnapshot, type Snapshot } from "../status/snapshot.ts";

/** inference-cache mounts the token for its own server here. It is not the pod's token for the API server. */
const DEFAULT_TOKEN_FILE = "/var/run/secrets/inferencecache.io/controller-token/token";
const DEFAULT_TIMEOUT_MS = 5_000;
/** This is room for over 50,000 replicas, several times what fits in a CacheIndex. */
export const MAX_SNAPSHOT_BYTES = 16 * 1024 * 1024;

const SCRAPES: Metric = { name: "contractbus_cache_scrapes_total", help: "Scrapes of the cache snapshot, by result." };
const FAILING: Metric = {
  name: "contractbus_cache_scrape_failing",
  help: "1 for the cause of the latest scrape's failure; all 0 after a good scrape.",
};

const CAUSES = [...HTTP_FAILURES, "refused", "malformed"] as const;
type Cause = (typeof CAUSES)[number];

const REFUSALS = new Map([
  [401, "the token is missing, invalid or for another audience; check --cache-token-file"],
  [403, "it admits another ServiceAccount only; see its --allowed-controller-sa"],
]);

export interface ScraperOptions {
  readonly url: string;
  readonly tokenFile?: string;
  readonly timeoutMs?: number;
}

/** Fetches inference-cache's snapshot, and accounts for each failure in the log and the metrics. */
export class Scraper {
  /** The URL without its user, password and query, which is all of it that a log or a status may show. */
  readonly server: string;
  readonly #options: ScraperOptions;
  readonly #failureLog: FailureLog;
  readonly #tokenFailures: FailureLog;
  readonly #telemetry: Telemetry;
  #result: Cause | "ok" | undefined;

  constructor(options: ScraperOptions, telemetry: Telemetry, signal?: AbortSignal) {
    const { origin, pathname } = new URL(options.url);
    this.server = origin + pathname;
    this.#options = options;
    this.#failureLog = new FailureLog(telemetry.log, "scraping the cache snapshot");
    this.#tokenFailures = new FailureLog(telemetry.log, "reading the cache snapshot's token");
    this.#telemetry = telemetry;
    for (const result of ["ok", ...CAUSES]) telemetry.counter(SCRAPES, { result });
    telemetry.gauge(FAILING, () => CAUSES.map((cause) => [{ cause }, Number(cause === this.#result)]), signal);
  }

  /** Why the latest scrape failed, if it did. */
  get problem(): string | undefined {
    return this.#failureLog.cause;
  }

  /** Undefined if the scrape fails, or if `signal` aborts. */
  async scrape(signal: AbortSignal): Promise<Snapshot | undefined> {
    const { url, timeoutMs = DEFAULT_TIMEOUT_MS } = this.#options;
    const token = await this.#readToken();
    const headers = { accept: "application/json", ...(token && { authorization: `Bearer ${token}` }) };
    try {
      const snapshot = parseSnapshot(
        await boundedGet(url, { timeoutMs, maxBytes: MAX_SNAPSHOT_BYTES, headers, signal }),
      );
      this.#count("ok");
      this.#failureLog.clear();
      return snapshot;
    } catch (error) {
      if (signal.aborted) return undefined;
      const [cause, detail] = this.#diagnose(error);
      this.#count(cause);
      this.#failureLog.report(`cannot scrape ${this.server} (${cause}): ${detail}`);
      return undefined;
    }
  }

  #count(result: Cause | "ok"): void {
    this.#result = result;
    this.#telemetry.counter(SCRAPES, { result })();
  }

  #diagnose(error: unknown): [Cause, detail: string] {
    if (!(error instanceof HttpError)) return ["malformed", messageOf(error)];
    const refusal = REFUSALS.get(error.status ?? 0);
    if (refusal === undefined) return [error.failure, error.message];
    return ["refused", `${error.message}: ${this.#tokenFailures.cause ?? refusal}`];
  }

  /** Reads the file each time, since the kubelet rotates it. The scrape goes ahead without a token, as a server may need none. */
  async #readToken(): Promise<string | undefined> {
    const { tokenFile = DEFAULT_TOKEN_FILE } = this.#options;
    let token: string | undefined;
    try {
      token = (await readFile(tokenFile, "utf8")).trim();
      if (/[^ -~]/.test(token)) throw new TypeError("it is not one line of ASCII");
    } catch (error) {
      if (codeOf(error) !== "ENOENT") {
        this.#tokenFailures.report(`cannot read the token in ${tokenFile}: ${messageOf(error)}`);
        return undefined;
      }
    }
    this.#tokenFailures.clear();
    return token;
  }
}
