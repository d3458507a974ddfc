import type { Auth } from "./access.ts";

/** `--auth none`. Callers are told apart by their address, for the log and the limits. */
export const ANYBODY: Auth = {
  signIn: { auth: "none", needsCluster: false },
  authenticate: async ({ address }) => ({
    name: `anybody at ${address}`,
    belongsTo: () => true,
    reaches: () => true,
    may: async () => true,
  }),
};
