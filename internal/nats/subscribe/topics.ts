import type { TopicInfo } from "../../../api/operations.ts";
import type { Glob } from "../../../api/workspaces.ts";
import { askTopics } from "../../remote/questions.ts";
import type { Link } from "../connection/link.ts";
import { NatsTransport } from "./nats-transport.ts";

export function remoteTopics(link: Link, workspace: string | Glob): Promise<TopicInfo[]> {
  return askTopics(new NatsTransport(link), workspace);
}
