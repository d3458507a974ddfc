// What contractbus/client and contractbus/browser both export. Nothing here may import from Node.
export type { CacheBackend, CacheIndex, CacheTenant } from "../../api/cache.ts";
export type { ContractRef, EventRef, NewEvent } from "../../api/commands.ts";
export type { Declared } from "../../api/declared.ts";
export type { MooncakeResolution } from "../../api/engines.ts";
export {
  AlreadyExistsError,
  ClosedError,
  CommandError,
  type CommandErrorCode,
  ConnectionError,
  ContractBusError,
  StaleError,
  TerminalError,
  UsageError,
} from "../../api/errors.ts";
export type { TopicInfo } from "../../api/operations.ts";
export type { ComputeContract, ContractEvent, ContractEventSpec, ContractEventStatus } from "../../api/resources.ts";
export type { StaleReason, Status } from "../../api/status.ts";
export type { Change, TopicName } from "../../api/topics.ts";
export type { Worker } from "../../api/workers.ts";
export type { Present } from "../../internal/reader/present.ts";
export type {
  ListOptions,
  ObserveOptions,
  TopicReader,
  WatchOptions,
} from "../../internal/reader/topic-reader.ts";
export type { WatchItem } from "../../internal/reader/watch-items.ts";
export type { Observer, Subscription } from "../../internal/runtime/subscription.ts";
export type { EngineCallbacks, MooncakeMaster, VllmPod } from "../../internal/topics/engines/views/callbacks.ts";
export type { EngineRegistry, EnginesReader, EnginesSnapshot } from "../../internal/topics/engines/views/reader.ts";
export type { WorkersReader } from "../../internal/topics/workers/views/reader.ts";
export type {
  Registered,
  RegistrationItem,
  RegistrationReader,
} from "../../internal/topics/workers/views/registrations.ts";
export type { WorkersSnapshot } from "../../internal/topics/workers/views/snapshots.ts";
export type { EventWriter } from "./event-writer.ts";
export type { BusClient, Workspace, Workspaces } from "./workspaces.ts";
