// What differs between Node and a browser. Node's modules are looked up and not imported, so that a bundler sees none.

/** Undefined in a browser. */
const node = typeof globalThis.process?.getBuiltinModule === "function" ? globalThis.process : undefined;

const { setImmediate: immediate, setTimeout: timeout } = node?.getBuiltinModule("node:timers/promises") ?? {};
const events = node?.getBuiltinModule("node:events");

/** Lets timers and sockets have their turn. A browser slows the timers of a hidden page, but not its messages. */
export const yieldToEventLoop: () => Promise<void> =
  immediate ??
  (() =>
    new Promise<void>((resolve) => {
      const { port1, port2 } = new MessageChannel();
      port1.addEventListener("message", () => resolve(port1.close()));
      port1.start();
      port2.postMessage(null);
    }));

/** Calls back once the promises that are ready have run. */
export function afterPromises(callback: () => void): void {
  if (node) node.nextTick(callback);
  else void yieldToEventLoop().then(callback);
}

/** Resolves after `ms`, or once `signal` aborts. */
export function delay(ms: number, signal: AbortSignal | undefined): Promise<void> {
  if (timeout) return timeout(ms, undefined, { signal }).catch(() => {});
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    if (signal?.aborted) wake();
    else signal?.addEventListener("abort", wake);
  });
}

/** Node warns of a signal's eleventh listener. */
export function allowListeners(signal: AbortSignal): void {
  events?.setMaxListeners(0, signal);
}

/** A process warning, or in a browser a line on the console. */
export function emitWarning(warning: string, options: { readonly code: string; readonly detail: string }): void {
  if (node) node.emitWarning(warning, options);
  // biome-ignore lint/suspicious/noConsole: a browser has no other place for it
  else console.warn(`${warning}\n${options.detail}`);
}
