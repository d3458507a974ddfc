import type { Command } from "../../api/commands.ts";
import type { Declared } from "../../api/declared.ts";
import { ClosedError } from "../../api/errors.ts";
import type { TopicInfo } from "../../api/operations.ts";
import type { ContractEvent } from "../../api/resources.ts";
import { checkWorkspaceName } from "../../api/subjects.ts";
import { type TopicName, topicSchema } from "../../api/topics.ts";
import { Glob } from "../../api/workspaces.ts";
import { addUntil } from "../../internal/async/index.ts";
import { checkValue } from "../../internal/input/option-rules.ts";
import { type ListOptions, type Subscribe, type TopicReader, topicReader } from "../../internal/reader/topic-reader.ts";
import { workspaceNames } from "../../internal/reader/workspace-names.ts";
import type { Feed } from "../../internal/runtime/feed.ts";
import { QueuedSubscription, type Subscription } from "../../internal/runtime/subscription.ts";
import type { Logger } from "../../internal/runtime/telemetry.ts";
import { type EnginesReader, enginesReader } from "../../internal/topics/engines/views/reader.ts";
import { type WorkersReader, workersReader } from "../../internal/topics/workers/views/reader.ts";
import { type EventWriter, eventWriter } from "./event-writer.ts";

interface Topics {
  readonly events: TopicReader<"events">;
  readonly contracts: TopicReader<"contracts">;
  readonly workers: WorkersReader;
  readonly engines: TopicReader<"engines">;
  readonly cache: TopicReader<"cache">;
  /** A topic by its name. A built-in one has its own types. */
  topic<Name extends TopicName>(name: Name): TopicReader<Name>;
  /** A declared topic. `Main` is the type of each record's `object`, and `Joined` that of its `joined`; neither is checked. */
  topic<Main = Declared["object"], Joined = Declared["joined"]>(name: string): TopicReader<Declared<Main, Joined>>;
  /** The topics that the bus serves, sorted. Over NATS, it throws a StaleError if a leader does not answer. */
  topics(): Promise<TopicInfo[]>;
}

/** One workspace, the same in process and over NATS. */
export interface Workspace extends Topics {
  readonly name: string;
  readonly events: TopicReader<"events"> & EventWriter;
  readonly engines: EnginesReader;
}

/** The read side of every workspace that matches a glob. `synced` and `stale` come per source. */
export interface Workspaces extends Topics {
  /** The matching workspaces that hold a record, sorted. With filters, only the records that match count. */
  names(options?: Omit<ListOptions, "contract">): Promise<string[]>;
}

/** What an embedded bus and a connection to a remote one have in common. */
export interface BusClient {
  workspace(name: string): Workspace;
  /** In a glob, `*` stops at `:` and `/`, and `**` does not. Over NATS, this needs an operator's credential. */
  workspaces(glob: string): Workspaces;
  /** Closes every subscription too. Afterwards, nothing keeps the process alive. */
  close(): Promise<void>;
}

/** All that differs between a workspace in this process and one over NATS. */
export interface Backend {
  readonly feed: Feed;
  topics(workspace: string | Glob): Promise<TopicInfo[]>;
  /** Resolves with the event as written, or with nothing after a delete. Rejects with a CommandError. */
  command(workspace: string, command: Command): Promise<ContractEvent | undefined>;
  joinGroup(group: string, ...subscription: Parameters<Subscribe>): ReturnType<Subscribe>;
  readonly log: Logger;
}

/** Builds the public interface on a backend. Its `close` ends the subscriptions, and leaves the backend to its owner. */
export function busClient(backend: Backend): BusClient {
  const open = new Set<Subscription>();
  let closed = false;
  const checkOpen = (): void => {
    if (closed) throw new ClosedError("the bus is closed");
  };
  const subscribe: Subscribe = (selector, observer, options) => {
    checkOpen();
    const subscription =
      options.group === undefined
        ? new QueuedSubscription(backend.feed, selector, observer, options, backend.log)
        : backend.joinGroup(options.group, selector, observer, options);
    addUntil(subscription.signal, open, subscription);
    return subscription;
  };
  const listTopics: Backend["topics"] = async (workspace) => {
    checkOpen();
    return backend.topics(workspace);
  };

  return {
    workspace(name) {
      const topics = topicsOf(subscribe, listTopics, checkWorkspaceName(name));
      const writer = eventWriter(name, (command) => {
        checkOpen();
        return backend.command(name, command);
      });
      const engines = enginesReader(subscribe, name, backend.log);
      return { name, ...topics, events: { ...topics.events, ...writer }, engines };
    },
    workspaces(pattern) {
      const glob = new Glob(checkWorkspaceName(pattern));
      const bus = { subscribe, topics: listTopics, log: backend.log };
      return { ...topicsOf(subscribe, listTopics, glob), names: (options) => workspaceNames(bus, glob, options) };
    },
    async close() {
      closed = true;
      await Promise.all([...open].map((subscription) => subscription.close()));
    },
  };
}

function topicsOf(subscribe: Subscribe, listTopics: Backend["topics"], workspace: string | Glob): Topics {
  return {
    events: topicReader(subscribe, workspace, "events"),
    contracts: topicReader(subscribe, workspace, "contracts"),
    workers: workersReader(subscribe, workspace),
    engines: topicReader(subscribe, workspace, "engines"),
    cache: topicReader(subscribe, workspace, "cache"),
    topic(name: string) {
      checkValue("name", topicSchema, name);
      return topicReader<never>(subscribe, workspace, name);
    },
    topics: () => listTopics(workspace),
  };
}
