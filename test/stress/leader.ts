import { join } from "node:path";
import { freePort, LOOPBACK } from "../../internal/local-servers/ports.ts";
import { Child, pathOf } from "../bench/child.ts";
import type { Login } from "./broker.ts";

const SCRAPE_LIMIT_MS = 5_000;

interface Setup {
  readonly build: string;
  readonly kubeconfig: string;
  readonly login: Login;
  readonly flags: readonly string[];
}

/** A `contractbus serve` with the default lease: the one under load, or its standby. */
export class Leader {
  readonly process: Child;
  readonly httpPort: number;

  private constructor(child: Child, httpPort: number) {
    this.process = child;
    this.httpPort = httpPort;
  }

  static async start({ build, kubeconfig, login, flags }: Setup): Promise<Leader> {
    const httpPort = await freePort();
    const command = [
      [process.execPath, `--import=${pathOf("../stress/probes/clock.js")}`, join(build, "dist/src/cli/main.js")],
      ["serve", "--kubeconfig", kubeconfig, "--http", `${LOOPBACK}:${httpPort}`],
      ["--nats", login.servers, "--user", login.user, "--password", login.password],
      flags,
    ];
    return new Leader(new Child("contractbus serve", command.flat(), { ipc: true }), httpPort);
  }

  /** The sum of a metric's series, or of those that have `label`. */
  async metric(name: string, label = ""): Promise<number> {
    const signal = AbortSignal.timeout(SCRAPE_LIMIT_MS);
    const text = await (await fetch(`http://${LOOPBACK}:${this.httpPort}/metrics`, { signal })).text();
    const series = text.split("\n").filter((line) => line.split(/[{ ]/)[0] === name && line.includes(label));
    return series.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }

  /** Makes every stored gone that much older, as the leader sees it. The lease runs on another clock. */
  async advanceClock(ms: number): Promise<void> {
    await this.process.call("advance", ms);
  }
}
