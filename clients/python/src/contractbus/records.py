"""The records of each topic, and the objects in them. All are pydantic models.

Tell the forms of a change apart with `match` and `isinstance`, or by `gone` and then `truncated`.
"""

from typing import Generic, Literal

from typing_extensions import TypeVar

from contractbus._generated import (
    CacheBackend,
    CacheBackendRecord,
    CacheBackendSpec,
    CacheBackendStatus,
    CacheIndex,
    CacheIndexRecord,
    CacheIndexStatus,
    CachePrefixes,
    CacheQuota,
    CacheReplica,
    CacheTenant,
    CacheTenantRecord,
    CacheTenantSpec,
    CacheTenantStatus,
    CacheTenantUsage,
    ComputeContract,
    ComputeContractSpec,
    ComputeContractStatus,
    Condition,
    ContractEvent,
    ContractEventSpec,
    ContractEventStatus,
    ContractProgress,
    ContractRecord,
    EngineSelector,
    EventChannel,
    EventRecord,
    EventSource,
    EventTransport,
    Gone,
    IndexParticipation,
    KubernetesObject,
    LocalRef,
    MooncakeMaster,
    MooncakeRecord,
    ObjectMeta,
    OwnerReference,
    PrefixSummary,
    Record,
    ResolvedSegment,
    StrongRef,
    SubmitStatus,
    TopicInfo,
    Tunnel,
    UnresolvedSegment,
    VllmEngine,
    VllmRecord,
    Winner,
    Worker,
    WorkerEndpoint,
    WorkerModel,
    WorkerRecord,
)

__all__ = [
    "CacheBackend",
    "CacheBackendRecord",
    "CacheBackendSpec",
    "CacheBackendStatus",
    "CacheIndex",
    "CacheIndexRecord",
    "CacheIndexStatus",
    "CachePrefixes",
    "CacheQuota",
    "CacheReplica",
    "CacheTenant",
    "CacheTenantRecord",
    "CacheTenantSpec",
    "CacheTenantStatus",
    "CacheTenantUsage",
    "ComputeContract",
    "ComputeContractSpec",
    "ComputeContractStatus",
    "Condition",
    "ContractEvent",
    "ContractEventSpec",
    "ContractEventStatus",
    "ContractProgress",
    "ContractRecord",
    "DeclaredRecord",
    "EngineSelector",
    "EventChannel",
    "EventRecord",
    "EventSource",
    "EventTransport",
    "Gone",
    "IndexParticipation",
    "KubernetesObject",
    "LocalRef",
    "MooncakeMaster",
    "MooncakeRecord",
    "ObjectMeta",
    "OwnerReference",
    "PrefixSummary",
    "Record",
    "ResolvedSegment",
    "StrongRef",
    "SubmitStatus",
    "TopicInfo",
    "Truncated",
    "Tunnel",
    "UnresolvedSegment",
    "VllmEngine",
    "VllmRecord",
    "Winner",
    "Worker",
    "WorkerEndpoint",
    "WorkerModel",
    "WorkerRecord",
]

ObjectT = TypeVar("ObjectT", default=KubernetesObject)
JoinedT = TypeVar("JoinedT", default=dict[str, KubernetesObject | list[KubernetesObject] | None])


class DeclaredRecord(Record, Generic[ObjectT, JoinedT]):
    """A record of a declared topic."""

    gone: Literal[False]
    truncated: Literal[False] = False
    object: ObjectT
    joined: JoinedT
    """By the join's name: an object, `None`, or a list of those that exist."""


class Truncated(Record):
    """A worker, an engine or a declared topic's record that is too large for NATS. `model_extra` has what is left."""

    gone: Literal[False]
    truncated: Literal[True]
