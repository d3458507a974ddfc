# Generated from docs/schemas by ./generate. Do not edit.

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field

from contractbus._model import Model


class Record(Model):
    """What every change has, whatever its topic."""

    key: str
    """Identifies the record within its topic."""
    version: str | None = None
    """In decimal, below 2^63. Within a source it rises with each change."""
    digest: str | None = None
    """Equal digests for one key mean equal data."""
    traceparent: str | None = None
    """The W3C trace context of the write that caused this change. It is outside the digest."""
    workspace: str
    name: str
    uid: str


class OwnerReference(Model):
    api_version: Annotated[str, Field(alias="apiVersion")]
    kind: str
    name: str
    uid: str


class ObjectMeta(Model):
    name: str
    uid: str
    namespace: str | None = None
    generation: int | None = None
    resource_version: Annotated[str | None, Field(alias="resourceVersion")] = None
    creation_timestamp: Annotated[str | None, Field(alias="creationTimestamp")] = None
    deletion_timestamp: Annotated[str | None, Field(alias="deletionTimestamp")] = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: list[str] | None = None
    owner_references: Annotated[list[OwnerReference] | None, Field(alias="ownerReferences")] = None


class LocalRef(Model):
    name: str | None = None


class StrongRef(Model):
    uri: str | None = None
    cid: str | None = None


class ContractEventSpec(Model):
    contract_ref: Annotated[LocalRef | None, Field(alias="contractRef")] = None
    """The ComputeContract, in the same workspace, that this event belongs to."""
    nsid: str | None = None
    """The event's type, such as com.publicdomainrelay.temp.compute.events.guest.publicKey."""
    direction: str | None = None
    """outbound (also when absent) or inbound."""
    kind: str | None = None
    """Known values: age-x25519, offer, answer."""
    tag: str | None = None
    """The tunnel that this event is about."""
    key: str | None = None
    """A public key."""
    ciphertext: str | None = None
    """An age-armoured payload."""
    recipient_ref: Annotated[LocalRef | None, Field(alias="recipientRef")] = None
    """The event that holds the recipient's key."""
    in_reply_to: Annotated[StrongRef | None, Field(alias="inReplyTo")] = None
    r2_start: Annotated[LocalRef | None, Field(alias="r2Start")] = None


class SubmitStatus(Model):
    endpoint: str | None = None
    attempts: int | None = None
    last_attempt_at: Annotated[str | None, Field(alias="lastAttemptAt")] = None
    submitted_at: Annotated[str | None, Field(alias="submittedAt")] = None
    last_error: Annotated[str | None, Field(alias="lastError")] = None


class Condition(Model):
    type: str
    status: str
    reason: str | None = None
    message: str | None = None
    observed_generation: Annotated[int | None, Field(alias="observedGeneration")] = None
    last_transition_time: Annotated[str | None, Field(alias="lastTransitionTime")] = None


class ContractEventStatus(Model):
    observed_generation: Annotated[int | None, Field(alias="observedGeneration")] = None
    phase: str | None = None
    """Known values: Pending, Published, Submitted, Received, Failed."""
    message: str | None = None
    record: StrongRef | None = None
    event: StrongRef | None = None
    submit: SubmitStatus | None = None
    conditions: list[Condition] | None = None


class ContractEvent(Model):
    api_version: Annotated[str, Field(alias="apiVersion")]
    kind: str
    metadata: ObjectMeta
    spec: ContractEventSpec | None = None
    status: ContractEventStatus | None = None


class Tunnel(Model):
    tag: str | None = None
    port: int | None = None
    transport: str | None = None
    """Known values: opentunnel, webrtc."""
    server: str | None = None


class ComputeContractSpec(Model):
    vm_name: Annotated[str | None, Field(alias="vmName")] = None
    compute_kind: Annotated[str | None, Field(alias="computeKind")] = None
    """Known values: vm, deno."""
    cpus: int | None = None
    mem: str | None = None
    """A quantity, such as 2Gi."""
    owner_did: Annotated[str | None, Field(alias="ownerDid")] = None
    user_data: Annotated[str | None, Field(alias="userData")] = None
    bidder_dids: Annotated[list[str] | None, Field(alias="bidderDids")] = None
    deny_bidder_dids: Annotated[list[str] | None, Field(alias="denyBidderDids")] = None
    ssh_authorized_keys: Annotated[list[str] | None, Field(alias="sshAuthorizedKeys")] = None
    release: bool | None = None
    release_requested_at: Annotated[str | None, Field(alias="releaseRequestedAt")] = None
    ttl_seconds_after_finished: Annotated[int | None, Field(alias="ttlSecondsAfterFinished")] = None
    tunnels: list[Tunnel] | None = None


class Winner(Model):
    did: str | None = None


class ContractProgress(Model):
    phase: str | None = None
    """Known values: requested, rfp_submitted, winner_selected, accepted, receipt, network, released."""
    outcome: str | None = None
    """Known values: no_bids, bids_denied, policy_rejected, returned, receipt_invalid, network_timeout, complete."""
    winner: Winner | None = None
    accept: StrongRef | None = None
    receipt: StrongRef | None = None
    vm_address: Annotated[str | None, Field(alias="vmAddress")] = None


class ComputeContractStatus(Model):
    observed_generation: Annotated[int | None, Field(alias="observedGeneration")] = None
    phase: str | None = None
    """Known values: Pending, Requesting, Held, Releasing, Released, Failed."""
    message: str | None = None
    conditions: list[Condition] | None = None
    contract: ContractProgress | None = None


class ComputeContract(Model):
    api_version: Annotated[str, Field(alias="apiVersion")]
    kind: str
    metadata: ObjectMeta
    spec: ComputeContractSpec | None = None
    status: ComputeContractStatus | None = None


class EventRecord(Record):
    """A record of the topic `events`."""

    contract_name: Annotated[str, Field(alias="contractName")]
    gone: Literal[False]
    truncated: bool = False
    """The record was too large, so its objects have only their identity."""
    event: ContractEvent
    contract: ComputeContract | None


class ContractRecord(Record):
    """A record of the topic `contracts`."""

    gone: Literal[False]
    truncated: bool = False
    """The record was too large, so its objects have only their identity."""
    contract: ComputeContract


class WorkerEndpoint(Model):
    namespace: str
    """Dynamo's namespace, which is not the Kubernetes one."""
    component: str
    endpoint: str
    instance_id: Annotated[str, Field(alias="instanceId")]
    """A 64-bit id, in decimal."""
    transport: dict[str, str]
    """One key, such as `tcp` or `nats_tcp`, with an address in Dynamo's form."""
    device_type: Annotated[str | None, Field(alias="deviceType")] = None
    request_plane_codec: Annotated[str | None, Field(alias="requestPlaneCodec")] = None


class WorkerModel(Model):
    namespace: str
    """Dynamo's namespace, which is not the Kubernetes one."""
    component: str
    endpoint: str
    instance_id: Annotated[str, Field(alias="instanceId")]
    """A 64-bit id, in decimal."""
    model_suffix: Annotated[str | None, Field(alias="modelSuffix")] = None
    """Set for a LoRA adapter."""
    card: Any
    """Dynamo's model deployment card."""


class EventTransport(Model):
    kind: str
    config: dict[str, Any]


class EventChannel(Model):
    namespace: str
    """Dynamo's namespace, which is not the Kubernetes one."""
    component: str | None = None
    endpoint: str | None = None
    topic: str
    instance_id: Annotated[str, Field(alias="instanceId")]
    """A 64-bit id, in decimal."""
    transport: EventTransport


class EventSource(Model):
    namespace: str
    """Dynamo's namespace, which is not the Kubernetes one."""
    component: str | None = None
    endpoint: str | None = None
    topic: str
    publisher_id: Annotated[str, Field(alias="publisherId")]
    """A 64-bit id, in decimal."""
    metadata: Any


class Worker(Model):
    id: str
    """Dynamo's hash of the record's name, in decimal."""
    pod: str
    pod_uid: Annotated[str, Field(alias="podUid")]
    container: str | None
    """Null in pod mode."""
    endpoints: list[WorkerEndpoint]
    models: list[WorkerModel]
    event_channels: Annotated[list[EventChannel], Field(alias="eventChannels")]
    event_sources: Annotated[list[EventSource], Field(alias="eventSources")]


class WorkerRecord(Record):
    """A record of the topic `workers`."""

    gone: Literal[False]
    truncated: Literal[False] = False
    worker: Worker


class ResolvedSegment(Model):
    resolved: Literal[True]
    source: Literal["master-segment"]
    transport_endpoint: Annotated[str, Field(alias="transportEndpoint")]
    """The segment's te_endpoint, or its name where the master gives none."""
    host: str
    transfer_port: Annotated[int, Field(alias="transferPort")]


class UnresolvedSegment(Model):
    resolved: Literal[False]
    source: Literal["unresolved"]


class VllmEngine(Model):
    pod_ip: Annotated[str, Field(alias="podIP")]
    zmq_port: Annotated[int, Field(alias="zmqPort")]
    """0 if no container port has the name."""
    labels: dict[str, str]
    mooncake: ResolvedSegment | UnresolvedSegment


class VllmRecord(Record):
    """A record of the topic `engines`."""

    kind: Literal["vllm"]
    gone: Literal[False]
    truncated: Literal[False] = False
    engine: VllmEngine


class MooncakeMaster(Model):
    pod: str
    pod_ip: Annotated[str, Field(alias="podIP")]
    http_port: Annotated[int, Field(alias="httpPort")]
    rpc_port: Annotated[int, Field(alias="rpcPort")]
    labels: dict[str, str]


class MooncakeRecord(Record):
    """A record of the topic `engines`."""

    kind: Literal["mooncake"]
    gone: Literal[False]
    truncated: Literal[False] = False
    engine: MooncakeMaster


class PrefixSummary(Model):
    total: int | float | None = None
    hot: int | float | None = None


class CachePrefixes(Model):
    summary: PrefixSummary | None = None


class CacheReplica(Model):
    id: str
    tenant: str | None = None
    cache_memory_bytes: Annotated[int | float | None, Field(alias="cacheMemoryBytes")] = None
    hit_rate: Annotated[str | None, Field(alias="hitRate")] = None
    """A decimal from 0 to 1. Absent means not reported, which is not the same as 0."""
    pressure: str | None = None
    """A decimal from 0 to 1. Absent means not reported, which is not the same as 0."""
    last_update: Annotated[str | None, Field(alias="lastUpdate")] = None


class CacheTenantUsage(Model):
    id: str
    index_entries: Annotated[int | float | None, Field(alias="indexEntries")] = None
    memory_used: Annotated[int | float | None, Field(alias="memoryUsed")] = None
    hit_rate: Annotated[str | None, Field(alias="hitRate")] = None
    """A decimal from 0 to 1. Absent means not reported, which is not the same as 0."""


class CacheIndexStatus(Model):
    observed_server: Annotated[str | None, Field(alias="observedServer")] = None
    last_updated: Annotated[str | None, Field(alias="lastUpdated")] = None
    """When the status last changed, not when it was last checked."""
    prefixes: CachePrefixes | None = None
    replicas: list[CacheReplica] | None = None
    tenants: list[CacheTenantUsage] | None = None


class CacheIndex(Model):
    api_version: Annotated[str, Field(alias="apiVersion")]
    kind: str
    metadata: ObjectMeta
    status: CacheIndexStatus | None = None


class CacheIndexRecord(Record):
    """A record of the topic `cache`."""

    kind: Literal["CacheIndex"]
    gone: Literal[False]
    truncated: bool = False
    """The record was too large, so its objects have only their identity."""
    object: CacheIndex


class EngineSelector(Model):
    match_labels: Annotated[dict[str, str] | None, Field(alias="matchLabels")] = None


class CacheBackendSpec(Model):
    engine_selector: Annotated[EngineSelector | None, Field(alias="engineSelector")] = None


class IndexParticipation(Model):
    prefix_count: Annotated[int | float | None, Field(alias="prefixCount")] = None
    last_event_at: Annotated[str | None, Field(alias="lastEventAt")] = None
    hit_rate: Annotated[str | None, Field(alias="hitRate")] = None
    """A decimal from 0 to 1. Absent means not reported, which is not the same as 0."""
    t2_hit_rate: Annotated[str | None, Field(alias="t2HitRate")] = None
    """A decimal from 0 to 1. Absent means not reported, which is not the same as 0."""


class CacheBackendStatus(Model):
    observed_generation: Annotated[int | float | None, Field(alias="observedGeneration")] = None
    conditions: list[Condition] | None = None
    index_participation: Annotated[IndexParticipation | None, Field(alias="indexParticipation")] = None


class CacheBackend(Model):
    api_version: Annotated[str, Field(alias="apiVersion")]
    kind: str
    metadata: ObjectMeta
    spec: CacheBackendSpec | None = None
    status: CacheBackendStatus | None = None


class CacheBackendRecord(Record):
    """A record of the topic `cache`."""

    kind: Literal["CacheBackend"]
    gone: Literal[False]
    truncated: bool = False
    """The record was too large, so its objects have only their identity."""
    object: CacheBackend


class CacheQuota(Model):
    max_index_entries: Annotated[int | float | None, Field(alias="maxIndexEntries")] = None


class CacheTenantSpec(Model):
    tenant_id: Annotated[str | None, Field(alias="tenantID")] = None
    quota: CacheQuota | None = None


class CacheTenantStatus(Model):
    observed_generation: Annotated[int | float | None, Field(alias="observedGeneration")] = None
    index_entries: Annotated[int | float | None, Field(alias="indexEntries")] = None
    conditions: list[Condition] | None = None


class CacheTenant(Model):
    api_version: Annotated[str, Field(alias="apiVersion")]
    kind: str
    metadata: ObjectMeta
    spec: CacheTenantSpec | None = None
    status: CacheTenantStatus | None = None


class CacheTenantRecord(Record):
    """A record of the topic `cache`."""

    kind: Literal["CacheTenant"]
    gone: Literal[False]
    truncated: bool = False
    """The record was too large, so its objects have only their identity."""
    object: CacheTenant


class Gone(Record):
    """A record was deleted. With `moved_to` or `unmatched`, it has only left the filters."""

    contract_name: Annotated[str | None, Field(alias="contractName")] = None
    gone: Literal[True]
    truncated: Literal[False] = False
    moved_to: Annotated[str | None, Field(alias="movedTo")] = None
    unmatched: bool = False
    kind: str | None = None


class KubernetesObject(Model):
    api_version: Annotated[str, Field(alias="apiVersion")]
    kind: str
    metadata: ObjectMeta


class TopicInfo(Model):
    name: str
    state: Literal["synced", "starting", "source-down", "forbidden", "not-installed", "repairing", "not-served"]
    """In the workspace that was asked about, or in the whole source."""
    kinds: list[str]
    """What its objects are, such as apps/v1/Deployment."""
    joins: dict[str, list[str]]
    """The kinds of each join, by the join's name."""
    cluster_scoped: Annotated[Literal[True] | None, Field(alias="clusterScoped")] = None
    """Set once its objects are known to be in no namespace."""
