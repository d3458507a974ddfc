from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from contractbus._commands import send_command
from contractbus._errors import CommandError, UsageError
from contractbus._generated import (
    ComputeContract,
    ContractEvent,
    ContractEventSpec,
    ContractEventStatus,
    ContractRecord,
    EventRecord,
    Gone,
    ObjectMeta,
    OwnerReference,
    Record,
)
from contractbus._topic import Topic


@dataclass(frozen=True, slots=True)
class Ref:
    """Names an object by its name and UID, so that a write never lands on a later object of the same name."""

    name: str
    uid: str


AnyEvent = str | Ref | ObjectMeta | ContractEvent | EventRecord | Gone
AnyContract = Ref | ObjectMeta | OwnerReference | ComputeContract | ContractRecord


class Events(Topic[EventRecord]):
    """The events of one workspace, which can also be written.

    An event is given by its name, or by anything that has its UID too. A spec or a status is a model, or a mapping
    with the names of the wire. With `if_version`, the write fails with `conflict` unless that is the event's
    `resource_version`.

    A write that fails raises a `CommandError`. One that may have been applied is never sent again. That includes one
    that is cancelled. Reads lag writes.
    """

    async def create(
        self,
        name: str,
        spec: ContractEventSpec | Mapping[str, Any],
        *,
        status: ContractEventStatus | Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        owner: AnyContract | None = None,
    ) -> ContractEvent:
        """Creates the event, or raises an `AlreadyExistsError`. No subscriber sees it without its `status`."""
        metadata = self._metadata(labels, annotations, owner)
        return await self._write("create", name=name, spec=spec, status=status, **metadata)

    async def apply(
        self,
        name: str,
        spec: ContractEventSpec | Mapping[str, Any],
        *,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        owner: AnyContract | None = None,
        if_version: str | None = None,
    ) -> ContractEvent:
        """Creates the event, or replaces its spec and the labels and annotations that the bus set. The status stays."""
        metadata = self._metadata(labels, annotations, owner)
        return await self._write("apply", name=name, spec=spec, ifVersion=if_version, **metadata)

    async def set_status(
        self, event: AnyEvent, status: ContractEventStatus | Mapping[str, Any], *, if_version: str | None = None
    ) -> ContractEvent:
        """Replaces the whole status. To change a part, pass the event's own status, which keeps its unknown fields."""
        return await self._write("set-status", **self._event(event), status=status, ifVersion=if_version)

    async def set_owner(self, event: AnyEvent, contract: AnyContract) -> ContractEvent:
        """Adds a contract to the event's owners, so that the event is deleted with it."""
        return await self._write("set-owner", **self._event(event), contract=self._contract(contract))

    async def delete(self, event: AnyEvent, *, if_version: str | None = None) -> None:
        """Deletes the event. It succeeds if there is none, or if the name now has another UID."""
        body = {**self._event(event), "ifVersion": if_version}
        await send_command(self._connection, str(self._selector.workspace), "delete", body)

    async def _write(self, verb: str, /, **body: object) -> ContractEvent:
        event = await send_command(self._connection, str(self._selector.workspace), verb, body)
        if event is None:
            raise CommandError("the reply to the write has no event", "unavailable")
        return event

    def _metadata(self, labels: object, annotations: object, owner: AnyContract | None) -> dict[str, object]:
        return {"labels": labels, "annotations": annotations, "owner": None if owner is None else self._contract(owner)}

    def _event(self, event: AnyEvent) -> dict[str, str]:
        if not isinstance(event, AnyEvent):
            raise UsageError(f"event must be a name, a Ref, an event, its metadata or its record, not {_kind(event)}")
        if isinstance(event, str):
            return {"name": event}
        return self._reference(event.metadata if isinstance(event, ContractEvent) else event)

    def _contract(self, owner: AnyContract) -> dict[str, str]:
        if not isinstance(owner, AnyContract):
            raise UsageError(f"an owner must be a Ref, a contract, its metadata or its record, not {_kind(owner)}")
        if isinstance(owner, OwnerReference) and owner.kind != "ComputeContract":
            raise UsageError(f"an owner must be a ComputeContract, not a {owner.kind}")
        return self._reference(owner.metadata if isinstance(owner, ComputeContract) else owner)

    def _reference(self, named: Ref | ObjectMeta | OwnerReference | Record) -> dict[str, str]:
        if isinstance(named, Record) and named.workspace != self._selector.workspace:
            raise UsageError(f"{named.name!r} is a record of {named.workspace!r}, not of {self._selector.workspace!r}")
        return {"name": named.name, "uid": named.uid}


def _kind(value: object) -> str:
    return type(value).__name__
