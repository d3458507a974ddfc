"""The one path from a feed to a subscriber, and the connection that such paths share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from contractbus._async import first_error
from contractbus._backlog import Backlog
from contractbus._errors import ClosedError
from contractbus._feeds.pages import PageRequests
from contractbus._status import Status
from contractbus._status_board import StatusBoard
from contractbus._transport.base import Transport

_WRITES_SECONDS = 1


class Connection:
    def __init__(self, transport: Transport, group_key: str | None) -> None:
        self.transport = transport
        self.group_key = group_key
        self.pages = PageRequests(transport)
        self.deliveries: set[Delivery] = set()
        self._writes: set[asyncio.Future[None]] = set()
        self._closing: asyncio.Task[None] | None = None

    def check_open(self) -> None:
        if self._closing:
            raise ClosedError("the bus is closed")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """`close` gives the block a moment to end."""
        self.check_open()
        write = asyncio.get_running_loop().create_future()
        self._writes.add(write)
        try:
            yield
        finally:
            self._writes.remove(write)
            write.set_result(None)

    async def close(self) -> None:
        """The closing goes on if the caller is cancelled, as an observer is that closes its own bus."""
        self._closing = self._closing or asyncio.create_task(self._close(), name="contractbus close")
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        await asyncio.gather(*(delivery.close() for delivery in self.deliveries))
        if self._writes:
            await asyncio.wait(self._writes, timeout=_WRITES_SECONDS)
        await self.transport.close()


class Delivery:
    """Runs a feed, which fills `backlog` and `board`, until it is closed or fails."""

    def __init__(self, connection: Connection, on_ready: Callable[[], None], tell: Callable[[Status], None]) -> None:
        self.backlog = Backlog(on_ready)
        self.board = StatusBoard(self.backlog, tell)
        self.has_ended = False
        self.error: BaseException | None = None
        self._connection = connection
        self._task: asyncio.Task[None] | None = None

    def start(self, name: str, run: Callable[[], Awaitable[None]], on_end: Callable[[], None]) -> None:
        """`on_end` is called as soon as it begins to close, or has failed."""
        self._connection.check_open()
        self._connection.deliveries.add(self)
        self._on_end = on_end
        self._task = asyncio.create_task(self._run(run), name=f"contractbus {name}")
        self._task.add_done_callback(self._stopped)

    async def close(self) -> None:
        if not self._task:
            return
        if not self.has_ended:
            self._end()
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self, run: Callable[[], Awaitable[None]]) -> None:
        try:
            await run()
        except Exception as error:
            self.error = first_error(error)

    def _stopped(self, _: object) -> None:
        self._connection.deliveries.discard(self)
        self._end()

    def _end(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            self.backlog.clear()
            self.board.close()
            self._on_end()
