import type { Login } from "./broker.ts";
import type { Probe } from "./probe.ts";
import type { Following, TenantCalls } from "./probes/tenant.ts";
import type { Rig } from "./rig.ts";

export type Seen = ReturnType<TenantCalls["seen"]>;

/** The noisy tenant's subscribers: one process, with one connection. */
export class Subscribers {
  readonly probe: Probe<TenantCalls>;
  readonly #rig: Rig;

  private constructor(rig: Rig) {
    this.#rig = rig;
    this.probe = rig.probe("tenant");
  }

  static async connect(rig: Rig, login: Login = rig.broker.login("tenant")): Promise<Subscribers> {
    const subscribers = new Subscribers(rig);
    await subscribers.probe.call("connect", login);
    return subscribers;
  }

  /** Opens the subscriptions at once, and waits until all are synced or the time is up. */
  async follow(followings: Following[], seconds: number): Promise<Seen & { seconds: number }> {
    const start = performance.now();
    await this.probe.call("follow", followings);
    const seen = await this.until(seconds, ({ synced }) => synced >= followings.length);
    return { ...seen, seconds: (performance.now() - start) / 1_000 };
  }

  /** What they have seen once the condition holds, or the time is up. */
  async until(seconds: number, condition: (seen: Seen) => boolean): Promise<Seen> {
    await this.#rig.within(seconds, async () => condition(await this.probe.call("seen")));
    return this.probe.call("seen");
  }
}
