import { readFileSync } from "node:fs";
import { createSecureContext, type Server } from "node:tls";
import { codeOf, messageOf, UsageError } from "../../../api/errors.ts";
import { decodeText } from "../../../internal/input/text.ts";
import type { Logger } from "../../../internal/runtime/telemetry.ts";
import { followFile } from "../../settings/follow.ts";

/** Both are PEM text, or both are paths. */
export interface Certificate {
  readonly cert: string;
  readonly key: string;
}

/** Throws a UsageError unless the files can be read and belong together. */
export function readCertificate(paths: Certificate): Certificate {
  const certificate = { cert: readPem(paths.cert, "--https-cert"), key: readPem(paths.key, "--https-key") };
  try {
    createSecureContext(certificate);
    return certificate;
  } catch (error) {
    const cause = Object(error).reason ?? messageOf(error);
    throw new UsageError(`--https-cert and --https-key must be a certificate and its unencrypted key (${cause})`);
  }
}

/** Gives new connections the files' latest certificate. While they do not fit together, the last good one stays. */
export function followCertificate(server: Server, paths: Certificate, log: Logger, signal: AbortSignal): void {
  const reload = (): void => {
    try {
      server.setSecureContext(readCertificate(paths));
    } catch (error) {
      log.error({ cause: messageOf(error) }, "refused the certificate; the last good one stays");
    }
  };
  for (const path of new Set([paths.cert, paths.key])) void followFile(path, reload, signal);
}

function readPem(path: string, flag: string): string {
  let text: string;
  try {
    text = decodeText(readFileSync(path));
  } catch (error) {
    throw new UsageError(`cannot read ${path} (${codeOf(error)}); check ${flag}`);
  }
  if (!text.includes("-----BEGIN ")) throw new UsageError(`${path} is not in PEM; check ${flag}`);
  return text;
}
