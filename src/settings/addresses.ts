// The addresses that a process listens on.
import { z } from "zod";
import { text } from "../../internal/input/option-rules.ts";

export interface HttpAddress {
  /** Undefined for every interface. */
  readonly host: string | undefined;
  readonly port: number;
}

const LOOPBACK = "127.0.0.1";

export const DEFAULT_HTTP: HttpAddress = { host: LOOPBACK, port: 9464 };
export const DEFAULT_GATEWAY: HttpAddress = { host: LOOPBACK, port: 8080 };

/** The rule of such a setting. Its message shows `example`. */
export function address(example: HttpAddress): z.ZodType<HttpAddress> {
  return text.transform((written, context) => parse(written) ?? refuse(context, formOf(example)));
}

export function addressOrOff(example: HttpAddress): z.ZodType<HttpAddress | "off"> {
  return text.transform((written, context) =>
    written === "off" ? written : (parse(written) ?? refuse(context, `${formOf(example)}, or off`)),
  );
}

export function addressText({ host = "", port }: HttpAddress): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** Takes a name or an IP address, with or without the brackets of IPv6. */
export function isLoopback(host = ""): boolean {
  return /^(?:localhost|127(?:\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

function parse(written: string): HttpAddress | undefined {
  const [, ipv6, host = LOOPBACK, port] = /^(?:(?:\[([\w:.%]+)\]|([\w.-]*)):)?(\d{1,5})$/.exec(written) ?? [];
  return Number(port) <= 65_535 ? { host: ipv6 ?? (host || undefined), port: Number(port) } : undefined;
}

function formOf(example: HttpAddress): string {
  return `must be HOST:PORT, such as ${addressText(example)}, or :${example.port} for every interface`;
}

function refuse(context: z.RefinementCtx, message: string): never {
  context.addIssue(message);
  return z.NEVER;
}
