"""Sends a write to a leader. One that may have reached a leader is never sent again."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from contractbus._async import now
from contractbus._decoding import RefusedError, Reply, UnreadableError, read_reply
from contractbus._delivery import Connection
from contractbus._errors import AlreadyExistsError, CommandError
from contractbus._feeds.questions import ask_status
from contractbus._generated import ContractEvent
from contractbus._traces import trace_headers
from contractbus._transport.base import DeniedError, RequestError, Route, Transport, UnsentError

_MOST_BYTES = 256 * 1024
_LEADER_DEADLINE_SECONDS = 10
_TIMEOUT_SECONDS = _LEADER_DEADLINE_SECONDS + 2
# A standby takes a released lease well within this time.
_HANDOVER_SECONDS = 0.5
_RESEND_SECONDS = 0.05
_NO_LEADER = "no leader answered; check that `contractbus serve` runs, the workspace's name, and --bus"


class _Written(Reply):
    event: ContractEvent | None = None


async def send_command(
    connection: Connection, workspace: str, verb: str, body: Mapping[str, object]
) -> ContractEvent | None:
    with connection.writing():
        payload = _encode(body)
        write = f"the write to workspace {workspace!r}"
        try:
            return read_reply(_Written, await _deliver(connection.transport, workspace, verb, payload)).event
        except RefusedError as error:
            refusal = error.refusal
            if refusal.event:
                raise AlreadyExistsError(refusal.message, refusal.event) from None
            raise CommandError(refusal.message, refusal.code) from None
        except DeniedError as error:
            raise CommandError(f"{write} was not made: {error}", "forbidden") from None
        except UnsentError as error:
            raise CommandError(f"{write} was not made: {error.detail or _NO_LEADER}", "unavailable") from None
        except (RequestError, UnreadableError) as error:
            raise CommandError(f"{write} may have been applied, but {error}", "unavailable") from error


async def _deliver(transport: Transport, workspace: str, verb: str, payload: bytes) -> bytes:
    route, headers, started = Route("api", workspace, None, f"events.{verb}"), trace_headers(), now()
    while True:
        try:
            return await transport.request(route, payload, _TIMEOUT_SECONDS, headers)
        except UnsentError:
            waited = now() - started
            # A new leader gives its status while it reads the stream, before it takes writes.
            if waited > _HANDOVER_SECONDS and not (
                waited < _LEADER_DEADLINE_SECONDS
                and await ask_status(transport, Route("status", workspace, None, "events"))
            ):
                raise
        await transport.pause(_RESEND_SECONDS)


def _encode(body: Mapping[str, object]) -> bytes:
    given = {name: value for name, value in body.items() if value is not None}
    try:
        payload = json.dumps(given, default=_plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()
    except (ValueError, TypeError, RecursionError) as error:
        raise CommandError(f"the request cannot be written as JSON: {error}", "invalid") from error
    if len(payload) > _MOST_BYTES:
        raise CommandError(f"the request has {len(payload)} bytes, and the limit is {_MOST_BYTES}", "too-large")
    return payload


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True, exclude=_absent_fields(value), warnings=False)
    return dict(value) if isinstance(value, Mapping) else to_jsonable_python(value)


def _absent_fields(value: object) -> dict[Any, Any]:
    """Those that are `None` only by default, at any depth. `exclude_unset` would drop a model's other defaults too."""
    absent: dict[Any, Any] = {}
    parts: Iterable[tuple[Any, object]] = ()
    if isinstance(value, RootModel):
        return _absent_fields(value.root)
    if isinstance(value, BaseModel):
        unset = type(value).model_fields.keys() - value.model_fields_set
        absent, parts = {name: True for name in unset if getattr(value, name) is None}, value
    elif isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, list | tuple):
        parts = enumerate(value)
    return absent | {key: within for key, part in parts if (within := _absent_fields(part))}
