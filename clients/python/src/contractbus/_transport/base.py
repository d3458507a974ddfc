"""What a subscriber or a writer needs of the way to the bus."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from contractbus._errors import ContractBusError
from contractbus._names import Glob
from contractbus._status import Stale

# A leader that has not answered in this time, beyond a request's wait, counts as silent.
ANSWER_SECONDS = 2


@dataclass(frozen=True)
class Route:
    """What a request asks for, and of which leader: that of the workspace, or with a glob that of `source`."""

    to: str
    scope: str | Glob
    source: str | None
    rest: str = ""
    """The last tokens of the subject."""


def encode(body: dict[str, object]) -> bytes:
    return json.dumps({name: value for name, value in body.items() if value is not None}).encode()


class RequestError(ContractBusError):
    """A request got no reply from a leader, which may have acted on it."""

    def __init__(self, detail: str | None = None) -> None:
        super().__init__(detail or "no leader answered in time")
        self.detail = detail
        """Set if more is known than that no leader answered."""


class UnsentError(RequestError):
    """The request is certain to have reached no leader."""


class DeniedError(RequestError):
    """The credential may not make the request."""


class Transport(Protocol):
    @property
    def max_payload(self) -> int: ...

    @property
    def outage(self) -> Stale | None:
        """Set while no request can be sent."""

    async def request(
        self, route: Route, body: bytes, timeout: float, headers: Mapping[str, str] | None = None
    ) -> bytes:
        """Waits past the timeout for a reply that is on its way. Raises a RequestError or a RefusedError."""

    async def pause(self, seconds: float) -> None:
        """Sleeps for so long, or until an outage ends."""

    async def sources(self, glob: Glob) -> Sequence[str]:
        """The sources that the glob reaches. It fails as `request` does."""

    async def is_forgotten(self, source: str) -> bool:
        """Whether a source that is not listed has been forgotten, rather than lost."""

    def on_forgotten(
        self, scope: str | Glob, topic: str, listener: Callable[[str], None]
    ) -> AbstractContextManager[None]:
        """Tells the listener of each workspace that `forget` announces."""

    async def close(self) -> None:
        """Fails every request, and leaves no task or socket."""
