from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self, TypedDict

from contractbus._decoding import Decoder
from contractbus._errors import UsageError
from contractbus._names import Glob, is_object_name
from contractbus._transport.base import Route


class Filters(TypedDict, total=False):
    """The keywords of every reading call. A record must match all that are given. A malformed one is a `UsageError`."""

    contract: str | None
    """On `events`, the events of this contract. `""` selects those that name none."""
    labels: str | None
    """A Kubernetes label selector on the record's main object, such as `tier=gold,env in (prod,stage)`."""
    fields: str | None
    """A Kubernetes field selector, with the names of the wire, such as `event.spec.contractRef.name=render-07`."""
    shard: str | None
    """One of several disjoint shares of the records: `2/5` is the third of five."""


@dataclass(frozen=True)
class Selector:
    """What a subscription reads."""

    workspace: str | Glob
    topic: str
    decoder: Decoder
    filters: Mapping[str, object] = field(default_factory=dict)
    once: bool = False
    """The reading of each source ends when it is synced."""

    def __str__(self) -> str:
        return f"{self.topic} of {str(self.workspace)!r}"

    def where(self, filters: Filters) -> Self:
        """The leader parses the selectors."""
        for name, value in filters.items():
            if name not in Filters.__annotations__:
                raise UsageError(f"unknown option {name!r}; the filters are {', '.join(Filters.__annotations__)}")
            if not isinstance(value, str | None):
                raise UsageError(f"{name} must be text")
        given = {name: value for name, value in filters.items() if value}
        if (contract := filters.get("contract")) is not None:
            if self.topic != "events":
                raise UsageError(f"only events can be filtered by contract, not {self.topic}")
            given["contract"] = contract = contract.strip()
            if contract and not is_object_name(contract):
                raise UsageError('contract must be lower-case letters, digits, hyphens and dots, or "" for none')
        return replace(self, filters={**self.filters, **given})

    @property
    def body(self) -> dict[str, object]:
        glob = {"workspaces": self.workspace.pattern} if isinstance(self.workspace, Glob) else {}
        return {**self.filters, **glob}

    def route(self, to: str, source: str | None) -> Route:
        return Route(to, self.workspace, source, self.topic)
