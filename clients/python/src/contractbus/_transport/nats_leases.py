"""The bucket of leases, which is also the list of a bus's sources."""

from collections.abc import Awaitable, Callable
from typing import Literal

from pydantic import Base64Bytes, BaseModel, ValidationError

from contractbus._async import gather
from contractbus._names import Glob, token_of
from contractbus._transport.base import RequestError, UnsentError, encode

_NO_MESSAGE, _NO_STREAM = 10037, 10059


class _Claim(BaseModel, defer_build=True):
    kind: Literal["kubernetes", "kcp"]
    name: str = ""
    alias: str | None = None

    @property
    def stems(self) -> list[str]:
        if self.kind == "kubernetes":
            return [self.name, f"{self.name}/"]
        return [f"{self.alias}:"] if self.alias else ["root", "root/", "root:", "user:", "home:", "system:"]


class _Lease(BaseModel, defer_build=True):
    source: str
    claim: _Claim


class _Error(BaseModel, defer_build=True):
    err_code: int = 0
    description: str = ""


class _State(BaseModel, defer_build=True):
    subjects: dict[str, int] | None = None


class _Message(BaseModel, defer_build=True):
    data: Base64Bytes = b""

    @property
    def lease(self) -> _Lease | None:
        """None if the key was deleted."""
        try:
            return _Lease.model_validate_json(self.data)
        except ValidationError:
            return None


class _Answer(BaseModel, defer_build=True):
    error: _Error | None = None
    state: _State | None = None
    message: _Message | None = None


class Leases:
    def __init__(self, bus: str, domain: str | None, request: Callable[[str, bytes], Awaitable[bytes]]) -> None:
        self._bucket = f"{bus.upper()}_LEASES"
        self._api = f"$JS.{domain}.API" if domain else "$JS.API"
        self._request = request

    async def sources(self, glob: Glob) -> list[str]:
        state = (await self._ask("INFO", {"subjects_filter": f"$KV.{self._bucket}.source.*"})).state
        answers = await gather(self._ask("MSG.GET", {"last_by_subj": key}) for key in (state and state.subjects) or ())
        leases = filter(None, (answer.message.lease for answer in answers if answer.message))
        return [lease.source for lease in leases if any(map(glob.reaches, lease.claim.stems))]

    async def is_deleted(self, source: str) -> bool:
        # A key cannot hold `%` or `:`.
        key = token_of(source).replace(":", "%3A").replace("%", "=")
        message = (await self._ask("MSG.GET", {"last_by_subj": f"$KV.{self._bucket}.source.{key}"})).message
        return message is not None and message.lease is None

    async def _ask(self, call: str, body: dict[str, object]) -> _Answer:
        try:
            data = await self._request(f"{self._api}.STREAM.{call}.KV_{self._bucket}", encode(body))
            answer = _Answer.model_validate_json(data)
        except UnsentError as error:
            raise UnsentError(error.detail or "JetStream does not answer; behind a leaf node, give js_domain") from None
        except ValidationError:
            raise RequestError("JetStream's answer cannot be read") from None
        if answer.error and answer.error.err_code not in {_NO_MESSAGE, _NO_STREAM}:
            raise RequestError(f"JetStream refuses to list the sources: {answer.error.description}")
        return answer
