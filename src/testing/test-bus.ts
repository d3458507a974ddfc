import { Glob } from "../../api/workspaces.ts";
import { childController } from "../../internal/async/index.ts";
import { checkValue, optionsChecker, text } from "../../internal/input/option-rules.ts";
import type { Feed } from "../../internal/runtime/feed.ts";
import { localFeed } from "../../internal/runtime/local-feed.ts";
import { mergeTopics } from "../../internal/runtime/merge-topics.ts";
import { ServedSource } from "../../internal/runtime/served-source.ts";
import { DEFAULT_CONCURRENCY, QueuedSubscription } from "../../internal/runtime/subscription.ts";
import { type Logger, Telemetry } from "../../internal/runtime/telemetry.ts";
import { localState, topicsOf } from "../../internal/runtime/topic-info.ts";
import { cacheProjection } from "../../internal/topics/cache/projection.ts";
import type { ContractFields } from "../../internal/topics/contracts/contract-fields.ts";
import { contractsProjection } from "../../internal/topics/contracts/contracts.ts";
import { eventsProjection } from "../../internal/topics/contracts/events.ts";
import type { TopicDeclaration } from "../../internal/topics/declared/declaration.ts";
import { declaredProjections } from "../../internal/topics/declared/projection.ts";
import { sharedPods } from "../../internal/topics/discovery-options.ts";
import { engineRules } from "../../internal/topics/engines/engine-pods.ts";
import { enginesProjection } from "../../internal/topics/engines/projection.ts";
import { workersProjection } from "../../internal/topics/workers/projection.ts";
import { type BusClient, busClient, type Workspace } from "../client/workspaces.ts";
import { eventSchemaOf } from "./event-crd.ts";
import { Kinds } from "./kinds.ts";
import { MemoryGroup } from "./memory-group.ts";
import { MemoryMooncake } from "./memory-mooncake.ts";
import { MemorySource, type OutageReason, type StoredObject, type TestObject } from "./memory-source.ts";
import { MemoryWrites } from "./memory-writes.ts";
import { manifest, outageReason, segmentNames, TEST_BUS_RULES } from "./rules.ts";

/** A workspace, with calls that let a test act as its cluster. */
export interface TestWorkspace extends Workspace {
  /** Creates the object or replaces it whole, status included. Returns it as stored, with its UID and generation. */
  put(object: TestObject): StoredObject;
  /** Also deletes the objects whose last owner this was. An object with finalizers is only marked for deletion. */
  delete(kind: string, name: string): void;
  /** Subscribers get `stale`, by default for `source-down`. What is put or deleted meanwhile waits for `markSynced`. */
  markStale(reason?: OutageReason): void;
  markSynced(): void;
  /** Sets the segment names that the Mooncake master lists, such as `10.0.0.5:17777`. */
  setMooncakeSegments(segments: readonly string[]): void;
}

export interface TestBus extends BusClient {
  /** Every name is a workspace, which starts empty and synced. */
  workspace(name: string): TestWorkspace;
}

/** Each option but `eventCrd` means the same as in `createBus`. */
export interface TestBusOptions {
  /** Your cluster's CRD of ContractEvent, or kcp's APIResourceSchema. Writes then refuse a field that it would prune. */
  eventCrd?: object | undefined;
  contractFields?: ContractFields | undefined;
  kinds?: readonly string[] | undefined;
  declare?: Readonly<Record<string, TopicDeclaration>> | undefined;
  workersMode?: "pod" | "container" | undefined;
  logger?: Logger | undefined;
}

const checkOptions = optionsChecker(TEST_BUS_RULES);

/** Creates a bus with every built-in topic on. It needs no server and opens no connection. */
export function createTestBus(options: TestBusOptions = {}): TestBus {
  checkOptions(options);
  const { contractFields, workersMode, logger } = options;
  const discovery = { workersMode };
  const mooncake = new MemoryMooncake(engineRules(discovery), sharedPods(discovery));
  const projections = [
    eventsProjection(contractFields),
    contractsProjection(contractFields),
    workersProjection(discovery),
    enginesProjection(engineRules(discovery), sharedPods(discovery), mooncake.input),
    cacheProjection(),
    ...declaredProjections(options),
  ];
  const kinds = new Kinds(projections);
  const source = new MemorySource();
  // A test expects all that follows from a `put` to be there when it returns.
  const served = new ServedSource(source, projections, new Telemetry(logger), { sliceMs: Number.POSITIVE_INFINITY });
  const closing = childController();
  served.hold(closing.signal);

  const feed = feedOf(served);
  const writes = new MemoryWrites(source, eventSchemaOf(options.eventCrd));
  const groups = new Map<string, MemoryGroup>();
  const client = busClient({
    feed,
    topics: async (workspace) => mergeTopics(topicsOf(served, (topic) => localState(served, topic, workspace))),
    command: (workspace, command) => writes.run(workspace, command),
    joinGroup(name, selector, observer, options) {
      const key = JSON.stringify([name, selector]);
      const group = groups.get(key) ?? new MemoryGroup(feed, selector, closing.signal);
      groups.set(key, group);
      const memberFeed = group.feed(options.concurrency ?? DEFAULT_CONCURRENCY);
      return new QueuedSubscription(memberFeed, selector, observer, options, served.telemetry.log);
    },
    log: served.telemetry.log,
  });

  return {
    workspaces: client.workspaces,
    workspace: (name) => ({
      ...client.workspace(name),
      put(object) {
        checkValue("object", manifest, object);
        const draft = { apiVersion: kinds.apiVersionOf(object), ...object };
        return structuredClone(source.put(name, draft, (stored) => kinds.check(stored)));
      },
      delete(kind, objectName) {
        kinds.apiVersionOf({ kind });
        checkValue("name", text, objectName);
        source.delete(name, kind, objectName);
      },
      markStale(reason = "source-down") {
        checkValue("reason", outageReason, reason);
        source.setOutage(name, reason);
      },
      markSynced: () => source.setOutage(name, undefined),
      setMooncakeSegments(segments) {
        checkValue("segments", segmentNames, segments);
        mooncake.setSegments(name, segments);
      },
    }),
    async close() {
      await client.close();
      closing.abort();
    },
  };
}

/** No single claim covers every name, so each subscription gets a source that claims the subscription's name or glob. */
function feedOf(served: ServedSource): Feed {
  return (selector, sink, signal) => {
    const { workspace } = selector;
    const claim = { kind: "kubernetes", name: workspace instanceof Glob ? workspace.pattern : workspace } as const;
    const source = Object.assign(new MemorySource(), { claim });
    localFeed([{ source, observe: (topic) => served.observe(topic) }])(selector, sink, signal);
  };
}
