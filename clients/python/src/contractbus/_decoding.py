"""Reads a leader's replies. Nothing here quotes a record in an error."""

from functools import cache
from typing import Annotated, Any, Literal, NotRequired, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from contractbus._errors import ContractBusError, ErrorCode, RecordError
from contractbus._generated import ContractEvent, Gone, Record
from contractbus._status import StaleReason


class Reply(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True, hide_input_in_errors=True)


ReplyT = TypeVar("ReplyT", bound=Reply)


class Refusal(Reply):
    code: ErrorCode
    message: str
    reason: str | None = None
    event: ContractEvent | None = None


class _Refused(Reply):
    error: Refusal | str


class RefusedError(ContractBusError):
    """The leader or the gateway has turned a request down."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal


class UnreadableError(ContractBusError):
    """The reply is not what a leader sends."""


class Page(Reply):
    """A reply of the watch or of the work request. Its changes are not parsed yet, so the next can be asked for."""

    cursor: str
    reset: bool
    state: Literal["replaying", "synced", "stale"]
    reason: StaleReason = "starting"
    detail: str | None = None
    next_bytes: int | None = None
    lines: list[bytes] = []

    @property
    def has_more(self) -> bool:
        return self.state == "replaying" or self.next_bytes is not None


def refusal_in(data: bytes) -> Refusal | None:
    try:
        error = _Refused.model_validate_json(data).error
    except ValidationError:
        return None
    return Refusal(code="unavailable", message=error) if isinstance(error, str) else error


def read_reply(kind: type[ReplyT], data: bytes) -> ReplyT:
    if b'"error"' in data[:16] and (refusal := refusal_in(data)):
        raise RefusedError(refusal)
    try:
        return kind.model_validate_json(data, by_name=False)
    except ValidationError as error:
        raise _unreadable(error) from error


def read_page(data: bytes) -> Page:
    """The first line has the head, and each further line but the last has a change."""
    head, *lines = data.split(b"\n")
    page = read_reply(Page, head + lines.pop() if lines else head)
    page.lines = [line.removesuffix(b",") for line in lines]
    return page


def _problem(error: ValidationError, *, of_union: bool = False) -> str:
    first = error.errors(include_input=False)[0]
    path = ".".join(map(str, first["loc"][of_union:]))
    return f"{path}: {first['msg']}" if path else first["msg"]


def _unreadable(error: ValidationError) -> UnreadableError:
    return UnreadableError(f"this client cannot read the bus's reply ({_problem(error)}): upgrade the client")


class Stamp(TypedDict):
    """All that a change's way to its subscriber depends on."""

    key: str
    workspace: str
    name: str
    uid: str
    gone: bool
    digest: NotRequired[str]
    ackId: NotRequired[str]
    contractName: NotRequired[str]
    kind: NotRequired[str]


_stamps = TypeAdapter(Stamp).validator


def read_stamp(line: bytes) -> Stamp:
    try:
        stamp: Stamp = _stamps.validate_json(line)
    except ValidationError as error:
        raise _unreadable(error) from None
    return stamp


class Decoder:
    """Parses the changes of one topic."""

    def __init__(self, records: Any, *, is_built_in: bool) -> None:
        self._adapter: TypeAdapter[Record] = TypeAdapter(
            Annotated[records | Gone, Field(union_mode="left_to_right")], config={"hide_input_in_errors": True}
        )
        # An unknown field that is spelt like a Python name stays unknown. A caller's types keep their own settings.
        self._by_name = False if is_built_in else None

    def decode(self, line: bytes) -> Record:
        try:
            return self._adapter.validate_json(line, by_name=self._by_name)
        except ValidationError as error:
            stamp, problem = read_stamp(line), _problem(error, of_union=True)
            raise RecordError(
                f"{stamp['name']!r} in {stamp['workspace']!r} does not fit its type ({problem})"
            ) from error


@cache
def decoder_of(records: Any, *, is_built_in: bool) -> Decoder:
    return Decoder(records, is_built_in=is_built_in)
