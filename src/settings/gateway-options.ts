import { orUndefined } from "../../api/errors.ts";
import { GATEWAY_LIMITS } from "../../api/gateway.ts";
import { listOf, type OptionsOf, oneOf, option, text } from "../../internal/input/option-rules.ts";
import { whole } from "./rules.ts";

/** Gives the spelling that a browser sends. */
function originOf(written: string): string | undefined {
  const url = orUndefined(() => new URL(written));
  return url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/` && !written.includes("*")
    ? url.origin
    : undefined;
}

const origin = text
  .refine(originOf, "must be an origin with no path or wildcard, such as https://app.example.com")
  .overwrite((written) => originOf(written) ?? written);

export const GATEWAY_OPTIONS = {
  auth: option(
    oneOf(["kubernetes", "tokens", "none"]),
    "choice KIND",
    "who may call the gateway: kubernetes, tokens, or none, which is the default on loopback only",
  ),
  tokens: option(text, "file", "for --auth tokens: a YAML list of name, token, workspaces and writes"),
  tokenAudience: option(text, "word NAME", "for --auth kubernetes: take only tokens of this audience; recommended"),
  httpsCert: option(text, "file", "serve HTTPS with this certificate, in PEM"),
  httpsKey: option(text, "file", "the key of that certificate, in PEM"),
  corsOrigins: option(listOf(origin), "list LIST", "let web pages of these origins call the gateway"),
  maxStreams: option(whole(1, GATEWAY_LIMITS.connections), "count N", "the requests that one caller may have open", {
    byDefault: GATEWAY_LIMITS.streams,
  }),
};

export interface GatewaySettings extends OptionsOf<typeof GATEWAY_OPTIONS> {}
