import asyncio
import random
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import unquote

import aiohttp
from nats.aio.msg import Msg

from contractbus._async import Backoff, now, stop, wait_up_to
from contractbus._errors import ConnectError
from contractbus._log import FailureLog, logger
from contractbus._names import Glob, token_of
from contractbus._status import Stale
from contractbus._transport.base import ANSWER_SECONDS, Route, UnsentError
from contractbus._transport.nats_client import CONNECT_SECONDS
from contractbus._transport.nats_leases import Leases
from contractbus._transport.nats_link import Link
from contractbus._transport.nats_login import read_login
from contractbus._transport.nats_servers import Server, parse_servers
from contractbus._transport.options import Options
from contractbus._transport.tls import TlsContexts

_RECONNECTS = Backoff(0.05, 1)
# A connection whose inbox is denied is made anew after so long, since the permissions may have changed.
_DENIED_SECONDS = 30


class NatsTransport:
    """Keeps a connection to one of the servers, whatever ends it, and reaches the leaders over it."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._bus = options.bus or "contractbus"
        self._servers = parse_servers(options.urls)
        self._advertised: list[Server] = []
        self._tls = TlsContexts(options.tls)
        has_secure_url = any(server.scheme in {"tls", "wss"} for server in self._servers)
        self._needs_tls = bool(options.tls) or options.tls_first or has_secure_url
        self._leases = Leases(self._bus, options.js_domain, self._request)
        self._listeners: dict[Callable[[str], None], str] = {}
        self._listeners_changed = asyncio.Event()
        self._link: Link | None = None
        self._cause: str | None = None
        self._reconnected = asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None
        self._is_closed = False
        self.max_payload = 0

    @property
    def outage(self) -> Stale | None:
        return None if self._link and not self._link.client.lost.is_set() else Stale("unanswered", self._cause)

    async def open(self) -> None:
        options = self._options
        if (options.token or options.user or options.password) and any(server.login for server in self._servers):
            logger.warning("token, user and password override the same part of the login in a NATS URL")
        connected = asyncio.get_running_loop().create_future()
        self._keeper = asyncio.create_task(self._keep_connected(connected), name="contractbus connection")
        await connected

    async def close(self) -> None:
        # The loops check this too, since nats-py can swallow a cancellation while it connects.
        self._is_closed = True
        if self._keeper:
            await stop(self._keeper)
        self._cause = "the bus is closed"

    async def request(
        self, route: Route, body: bytes, timeout: float, headers: Mapping[str, str] | None = None
    ) -> bytes:
        if isinstance(route.scope, Glob):
            tokens = [self._bus, "sources", token_of(route.source or ""), route.to, route.rest]
        else:
            tokens = [self._bus, route.to, token_of(route.scope), route.rest]
        return await self._request(".".join(filter(None, tokens)), body, timeout, headers)

    async def pause(self, seconds: float) -> None:
        await wait_up_to(seconds, self._reconnected)

    async def sources(self, glob: Glob) -> list[str]:
        return await self._leases.sources(glob)

    async def is_forgotten(self, source: str) -> bool:
        return await self._leases.is_deleted(source)

    @contextmanager
    def on_forgotten(self, scope: str | Glob, topic: str, listener: Callable[[str], None]) -> Iterator[None]:
        self._listeners[listener] = self._forgotten("*" if isinstance(scope, Glob) else token_of(scope), topic)
        self._listeners_changed.set()
        try:
            yield
        finally:
            del self._listeners[listener]
            self._listeners_changed.set()

    def _forgotten(self, token: str, topic: str) -> str:
        return f"{self._bus}.forgotten.{token}.{topic}"

    async def _on_forgotten(self, message: Msg) -> None:
        _, _, token, topic = message.subject.split(".")
        for listener, subject in list(self._listeners.items()):
            if subject in {message.subject, self._forgotten("*", topic)}:
                listener(unquote(token))

    async def _request(
        self, subject: str, body: bytes, timeout: float = ANSWER_SECONDS, headers: Mapping[str, str] | None = None
    ) -> bytes:
        if self.outage or not self._link:
            raise UnsentError(self._cause or "the connection to NATS is down")
        return await self._link.request(subject, body, timeout, headers)

    async def _keep_connected(self, connected: asyncio.Future[None]) -> None:
        log, failures = FailureLog("reconnecting to NATS"), 0
        while not self._is_closed:
            try:
                server, link = await self._connect()
            except Exception as error:
                if not connected.done():
                    connected.set_exception(error)
                    return
                self._cause = str(error)
                log.report(self._cause)
            else:
                logger.info("connected to NATS at %s", server.address)
                log.clear()
                if not connected.done():
                    connected.set_result(None)
                since = now()
                await self._use(server, link)
                # A server that ends each connection at once is not asked again at once.
                failures = 0 if now() > since + _RECONNECTS.longest else failures
            failures += 1
            await asyncio.sleep(_RECONNECTS.after(failures))

    async def _use(self, server: Server, link: Link) -> None:
        """Returns once the connection is lost."""
        self._link, self._cause, self.max_payload = link, None, link.client.max_payload
        self._reconnected.set()
        self._reconnected = asyncio.Event()
        link.run_beside(self._listen(link))
        try:
            while not (self._is_closed or link.client.lost.is_set()):
                await wait_up_to(_DENIED_SECONDS, link.client.lost)
                if link.inbox_refusal:
                    return
            logger.warning("lost the connection to NATS at %s: %s", server.address, _problem(link.client.last_error))
        finally:
            self._link = None
            others = link.client.discovered_servers
            self._advertised = [
                server.advertises(url.hostname, url.port) for url in others if url.hostname and url.port
            ]
            await link.close()

    async def _listen(self, link: Link) -> None:
        while True:
            self._listeners_changed.clear()
            await link.listen(set(self._listeners.values()), self._on_forgotten)
            await self._listeners_changed.wait()

    async def _connect(self) -> tuple[Server, Link]:
        """Tries each server once. Raises a UsageError or a ConnectError."""
        servers = list({server.address: server for server in [*self._advertised, *self._servers]}.values())
        tls, problems = self._tls.current() if self._needs_tls else None, []
        for server in random.sample(servers, len(servers)):
            link = Link(await read_login(self._options, server))
            try:
                await self._open(link, server, tls)
            except BaseException as error:
                await link.close()
                if not isinstance(error, Exception) or self._is_closed:
                    raise
                problems.append(f"{server.address}: {_problem(link.client.first_error or error)}")
            else:
                return server, link
        raise ConnectError(f"cannot connect to NATS at {'; '.join(sorted(problems))}")

    async def _open(self, link: Link, server: Server, tls: ssl.SSLContext | None) -> None:
        async with asyncio.timeout(CONNECT_SECONDS):
            await link.client.open(server, tls, self._options.tls_first, self._options.inbox_prefix or "_INBOX")
            if link.client.is_connected:
                await link.open_inbox()
        if not link.client.is_connected:
            raise ConnectionError("the server closed the connection")


def _problem(error: BaseException | None) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    # The text of aiohttp's errors can hold the URL, with its query.
    if isinstance(error, aiohttp.ClientResponseError):
        return f"the WebSocket handshake got the status {error.status}"
    if isinstance(error, aiohttp.ClientError) and not isinstance(error, aiohttp.ClientConnectorError):
        return type(error).__name__
    return str(error or "").removeprefix("nats: ") or "it was closed"
