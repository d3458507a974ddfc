import type { OutgoingHttpHeaders } from "node:http";

/** A credential is renewed this long before it expires, so that it does not expire on its way to the server. */
export const EXPIRY_MARGIN_MS = 10_000;
/** A request that comes this long after the kubeconfig was last read causes it to be read again. */
export const REREAD_MS = 1_000;

/** Each field holds PEM text. */
export interface Certificates {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

/** A credential that an authenticator gave out. It takes the place of what the kubeconfig stores. */
export interface Issued {
  readonly token?: string;
  readonly headers?: OutgoingHttpHeaders;
  readonly certificates?: Certificates;
  /** The time, by `Date.now()`, from which the authenticator is asked again. */
  readonly renewAt: number;
}

/** Gets a credential from an exec plugin, an OIDC issuer or a KubeConfig object. Its errors quote nothing secret. */
export type Authenticator = (signal: AbortSignal, warn: (message: string) => void) => Promise<Issued>;
