import type { Bridge, Build } from "./contenders.ts";
import type { Block } from "./input.ts";
import type { Measure } from "./results.ts";

interface NatsProgram {
  readonly program: string;
  readonly version: string;
}

/** What every scenario is given. */
export interface Bench {
  readonly rounds: number;
  readonly directory: string;
  readonly nats: NatsProgram;
  readonly ours: Build;
  /** contractbus, then the peers, which are built at the first call. */
  bridges(): Promise<readonly Bridge[]>;
  /** Today's build, then the release, which is unpacked at the first call. */
  builds(): Promise<readonly Build[]>;
  readonly withLimit: boolean;
  /** A count at this run's size. */
  sized(fullCount: number): number;
  record(measure: Measure, contender: string, value: number): void;
}

export type Scenario = (bench: Bench) => Promise<void>;

/** Workspaces of 10 contracts with 10 events each. */
export function tenants(workspaces: number): Block {
  return { workspaces, contracts: 10, events: 10 };
}
