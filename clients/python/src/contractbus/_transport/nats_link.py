"""Requests and subscriptions on one connection to one server, for as long as that lasts."""

import asyncio
import itertools
import re
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

from nats import errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from contractbus._async import patient_timeout
from contractbus._decoding import Refusal, RefusedError
from contractbus._log import logger
from contractbus._transport.base import DeniedError, RequestError, UnsentError
from contractbus._transport.nats_client import OneConnection
from contractbus._transport.nats_login import Login

# nats-py gives the server's text in lower case.
_VIOLATION = re.compile(r'permissions violation for (publish|subscription) to "([^"]*)"')
# The pings end a connection that is silent for so long.
_FLUSH_SECONDS = 60
_HEADER_FRAME_BYTES = len("NATS/1.0\r\n\r\n")


class Link:
    """It has its own inbox, since nats-py lets a request time out that is denied, or whose connection is lost."""

    def __init__(self, login: Login) -> None:
        self.client = OneConnection(login, self._on_error)
        self.inbox_refusal: str | None = None
        self._inbox = ""
        self._numbers = itertools.count()
        self._waiting: dict[str, tuple[str, asyncio.Future[bytes | RequestError]]] = {}
        self._subscriptions: dict[str, Subscription] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def open_inbox(self) -> None:
        self._inbox = self.client.new_inbox()
        await self.client.subscribe(f"{self._inbox}.*", cb=self._on_reply)
        # No write may be sent before it is known that its reply can be heard.
        await self._flushed(asyncio.get_running_loop().create_future())

    async def request(self, subject: str, body: bytes, timeout: float, headers: Mapping[str, str] | None) -> bytes:
        if self.inbox_refusal:
            raise DeniedError(self.inbox_refusal)
        self._check_size(body, headers)
        address = f"{self._inbox}.{next(self._numbers)}"
        reply: asyncio.Future[bytes | RequestError] = asyncio.get_running_loop().create_future()
        self._waiting[address] = subject, reply
        try:
            await self.client.publish(subject, body, address, dict(headers) if headers else None)
            with suppress(TimeoutError):
                async with patient_timeout(timeout):
                    await asyncio.wait([reply])
            if not reply.done():
                await self._flushed(reply)
        except errors.Error:
            raise UnsentError("the connection to NATS is down") from None
        finally:
            del self._waiting[address]
        outcome = reply.result() if reply.done() else RequestError()
        if isinstance(outcome, RequestError):
            raise outcome
        return outcome

    async def listen(self, subjects: set[str], callback: Callable[[Msg], Awaitable[None]]) -> None:
        """Subscribes to just these subjects."""
        with suppress(errors.Error):
            for subject in self._subscriptions.keys() - subjects:
                await self._subscriptions.pop(subject).unsubscribe()
            for subject in subjects - self._subscriptions.keys():
                self._subscriptions[subject] = await self.client.subscribe(subject, cb=callback)

    def run_beside(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """The task is cancelled when the link closes."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for _, reply in self._waiting.values():
            _settle(reply, RequestError("the connection to NATS was lost"))
        await self.client.discard(self._tasks)

    def _check_size(self, body: bytes, headers: Mapping[str, str] | None) -> None:
        """The server would end the connection."""
        lines = sum(len(f"{name}: {value}\r\n") for name, value in (headers or {}).items())
        size, most = len(body) + (lines and lines + _HEADER_FRAME_BYTES), self.client.max_payload
        if size > most:
            message = f"the request has {size} bytes, and the max_payload of NATS is {most}"
            raise RefusedError(Refusal(code="too-large", message=message))

    async def _flushed(self, reply: asyncio.Future[bytes | RequestError]) -> None:
        """Waits for the reply, or until all that was on its way has arrived, however slow the network is."""

        async def flush() -> None:
            with suppress(errors.Error, OSError):
                await self.client.flush(_FLUSH_SECONDS)

        # It is a task of its own, since it can swallow a cancellation.
        awaited: list[asyncio.Future[Any]] = [reply, self.run_beside(flush())]
        await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)

    async def _on_reply(self, message: Msg) -> None:
        if waiting := self._waiting.get(message.subject):
            has_no_responders = not message.data and (message.headers or {}).get("Status") == "503"
            _settle(waiting[1], UnsentError() if has_no_responders else message.data)

    def _on_error(self, error: Exception) -> None:
        if not (violation := _VIOLATION.search(str(error))):
            return
        action, denied = violation.groups()
        if action == "publish":
            for subject, reply in self._waiting.values():
                if subject.lower() == denied:
                    advice = "see `contractbus permissions`, and its --writes, --groups and --operator"
                    _settle(reply, DeniedError(f"this NATS user may not publish to {subject!r}; {advice}"))
        elif denied == f"{self._inbox}.*".lower():
            prefix = self._inbox.rpartition(".")[0]
            self.inbox_refusal = (
                f"this NATS user may not subscribe under {prefix!r}; give the inbox_prefix of its grants"
            )
        else:
            logger.warning("this NATS user may not subscribe to %r, so it will not hear of `forget`", denied)


def _settle(reply: asyncio.Future[bytes | RequestError], outcome: bytes | RequestError) -> None:
    if not reply.done():
        reply.set_result(outcome)
