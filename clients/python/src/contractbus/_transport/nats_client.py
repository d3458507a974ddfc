"""One connection of nats-py. This is the only file that knows more of that library than its public interface."""

import asyncio
import json
import ssl
from collections.abc import Callable, Iterable

from nats.aio.client import Client
from nats.aio.transport import TcpTransport, WebSocketTransport

from contractbus._async import stop
from contractbus._transport.nats_login import Login
from contractbus._transport.nats_servers import Server

CONNECT_SECONDS = 5
# A server that answers no ping is left within three times this.
_PING_SECONDS = 5


class OneConnection(Client):
    """It never reconnects, since nats-py would then send what it had buffered, and gives up after some refusals."""

    def __init__(self, login: Login, on_error: Callable[[Exception], None]) -> None:
        super().__init__()
        self.lost = asyncio.Event()
        self.first_error: Exception | None = None
        self._login = login
        self._on_error = on_error

    async def open(self, server: Server, tls: ssl.SSLContext | None, tls_first: bool, inbox_prefix: str) -> None:
        async def on_error(error: Exception) -> None:
            self.first_error = self.first_error or error
            self._on_error(error)

        await self.connect(
            server.url,
            name="contractbus-python",
            error_cb=on_error,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=CONNECT_SECONDS,
            ping_interval=_PING_SECONDS,
            # With no limit on its buffer, `publish` never waits, and so cannot swallow a cancellation.
            pending_size=0,
            tls=tls,
            tls_hostname=server.tls_name,
            tls_handshake_first=tls_first,
            inbox_prefix=inbox_prefix,
        )

    async def discard(self, users: Iterable[asyncio.Task[None]]) -> None:
        """Stops its own tasks and those that use it. No socket is left, even if the server has stopped reading."""
        self._status = Client.CLOSED
        tasks = [*users, self._reading_task, self._ping_interval_task, self._flusher_task]
        tasks += [subscription._wait_for_msgs_task for subscription in self._subs.values()]
        if isinstance(self._transport, TcpTransport) and self._transport._bare_io_writer:
            self._transport._bare_io_writer.transport.abort()
        if isinstance(self._transport, WebSocketTransport) and self._transport._ws:
            self._transport._ws._response.close()
        try:
            await stop(*filter(None, tasks))
        finally:
            if isinstance(self._transport, WebSocketTransport) and self._transport._client:
                await self._transport._client.close()

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        """nats-py would flush and close the socket before it tells of a loss, which can take for ever."""
        self._status = Client.CLOSED
        self.lost.set()

    def _connect_command(self) -> bytes:
        """nats-py cannot send a JWT without a signature, or a key together with a user."""
        websocket = self._transport._ws if isinstance(self._transport, WebSocketTransport) else None
        if websocket and websocket._response.history:
            raise ConnectionError("it redirects, and the login is not sent on: give the URL that it leads to")
        fields = json.loads(super()._connect_command().removeprefix(b"CONNECT "))
        return b"CONNECT %b\r\n" % json.dumps(fields | self._login.fields(self._server_info.get("nonce"))).encode()
