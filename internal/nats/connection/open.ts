import { Subjects } from "../../../api/subjects.ts";
import type { Logger } from "../../runtime/telemetry.ts";
import { overridesUrl, readLogin, readTlsFiles } from "./credentials.ts";
import { Dialer } from "./dialer.ts";
import { Link } from "./link.ts";
import type { NatsOptions } from "./options.ts";
import { parseServers } from "./server-urls.ts";

/**
 * Tries each server once, unless `signal` aborts first. Once made, the connection is remade without limit, and the
 * credentials and TLS files are read again each time. Throws a UsageError or a ConnectionError, whose message holds no secret.
 */
export async function openConnection(options: NatsOptions, log: Logger, signal?: AbortSignal): Promise<Link> {
  const subjects = new Subjects(options.bus);
  const dialer = new Dialer(options, log);
  const link = new Link(await dialer.connect(signal), subjects, log, options, dialer);
  for (const server of parseServers(options.servers).filter((server) => overridesUrl(options, server))) {
    log.warn({ server: server.address }, "the token, user or password setting replaces the one in a NATS URL");
  }
  return link;
}

/** Checks the options, and the files that they name, without connecting. */
export function checkNatsOptions(options: NatsOptions): void {
  void new Subjects(options.bus);
  for (const server of parseServers(options.servers)) readLogin(options, server);
  readTlsFiles(options);
}
