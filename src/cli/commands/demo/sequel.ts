import { messageOf } from "../../../../api/errors.ts";
import { every, pause } from "../../../../internal/async/index.ts";
import { type KubeAdmin, KubeRefusal } from "../../../../internal/local-servers/kube-admin.ts";
import { warn } from "../../output/terminal.ts";
import { BUSY_NAMESPACES, FAILING_EVENT, sequelScript, type Write } from "./sequel-script.ts";
import { type Stage, workspaceOf } from "./stage.ts";

/** The wait between two writes varies, so that a plot of the changes is no flat line. */
const MEAN_WAIT_MS = 300;
/** A member holds a record for so long, which lets a person see that. */
const DELIVERY_MS = 600;

/** Gives the console something to show, until `signal` aborts. It prints nothing but its first failure. */
export async function playSequel({ cluster: { admin }, client }: Stage, signal: AbortSignal): Promise<void> {
  const { events } = client.workspace(workspaceOf(BUSY_NAMESPACES.farm));
  for (const member of ["courier-1", "courier-2"]) {
    events.observe(
      async ({ name, gone }) => {
        if (name === FAILING_EVENT && !gone) throw new Error("the guest refused the connection on port 22");
        await pause(DELIVERY_MS, signal);
      },
      // The group's report has the error.
      { group: "couriers", member, concurrency: 1, onError: () => {}, signal },
    );
  }

  let hasWarned = false;
  const play = (write: Write): Promise<void> =>
    perform(admin, write).catch((error: unknown) => {
      if (!hasWarned && !signal.aborted) warn(`the demo leaves out the writes that fail, such as: ${messageOf(error)}`);
      hasWarned = true;
    });
  const { opening, writes } = sequelScript();
  for (const namespace of Object.values(BUSY_NAMESPACES)) await admin.createNamespace(namespace);
  for (const object of opening) if (!signal.aborted) await play({ verb: "apply", object });
  const waitMs = (): number => 2 * MEAN_WAIT_MS * Math.random();
  await every(waitMs, () => play(writes.next().value), { signal });
}

/** The user may have deleted the object first. */
async function perform(admin: KubeAdmin, { verb, object }: Write): Promise<void> {
  try {
    await admin[verb](object);
  } catch (error) {
    if (!(verb === "delete" && error instanceof KubeRefusal && error.status === 404)) throw error;
  }
}
