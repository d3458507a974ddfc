import { Child, pathOf } from "../bench/child.ts";

type Calls = Record<string, (...args: never[]) => unknown>;

/** A file of probes/ in a process of its own. `Offered` is the type of what it gives to `offer`. */
export class Probe<Offered extends Calls> {
  readonly process: Child;

  constructor(name: string, build: string) {
    const command = [process.execPath, "--expose-gc", "--import", "tsx", pathOf(`../stress/probes/${name}.ts`), build];
    this.process = new Child(name, command, { ipc: true });
  }

  /** One call at a time. */
  call<Name extends keyof Offered & string>(
    name: Name,
    ...args: Parameters<Offered[Name]>
  ): Promise<Awaited<ReturnType<Offered[Name]>>> {
    return this.process.call(name, ...args);
  }
}
