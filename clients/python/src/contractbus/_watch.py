import asyncio
from collections import deque
from collections.abc import AsyncIterator
from typing import Generic, Self, TypeVar, cast

from contractbus._delivery import Connection, Delivery
from contractbus._errors import UsageError
from contractbus._feeds.watch import WatchFeed
from contractbus._generated import Gone, Record
from contractbus._selector import Selector
from contractbus._status import Stale, Status, Synced

RecordT = TypeVar("RecordT", bound=Record, covariant=True)

MOST_UNREAD = 2_000


class Watch(Generic[RecordT]):
    """An async iterator of the records, then `Synced`, then each change. It ends when the bus closes.

    In `async with`, it stops reading at the end of the block, and may be iterated again after a `break` or a
    `RecordError`. With `async for` alone, it stops once the loop's iterator is collected.
    """

    def __init__(self, connection: Connection, selector: Selector) -> None:
        self._news = asyncio.Event()
        self._room = asyncio.Event()
        self._statuses: deque[Status] = deque()
        self._selector = selector
        self._delivery = Delivery(connection, self._news.set, self._tell)
        self._feed = WatchFeed(connection.pages, selector, self._delivery.backlog, self._delivery.board, self._has_room)
        self._has_started = False

    @property
    def status(self) -> Synced | Stale:
        """On a glob, `Stale` while any source is."""
        return self._delivery.board.overall

    async def __aenter__(self) -> Self:
        if self._has_started:
            raise UsageError("a watch can be entered only once: call watch() again")
        self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Stops reading, and ends the iteration."""
        await self._delivery.close()

    def __aiter__(self) -> AsyncIterator[RecordT | Gone | Synced | Stale]:
        return self if self._has_started else self._entered()

    async def __anext__(self) -> RecordT | Gone | Synced | Stale:
        """It loses nothing if it is cancelled, as by `asyncio.timeout`."""
        if not self._has_started:
            self._start()
        delivery, backlog = self._delivery, self._delivery.backlog
        while not delivery.has_ended:
            if self._statuses:
                return self._statuses.popleft()
            if job := backlog.take():
                backlog.finish(job)
                if len(backlog) < MOST_UNREAD:
                    self._room.set()
                return cast("RecordT | Gone", job.entry.read())
            self._news.clear()
            await self._news.wait()
        raise delivery.error or StopAsyncIteration

    async def _entered(self) -> AsyncIterator[RecordT | Gone | Synced | Stale]:
        async with self:
            async for item in self:
                yield item

    def _start(self) -> None:
        self._delivery.start(f"watch {self._selector}", self._feed.run, self._news.set)
        self._has_started = True

    def _tell(self, status: Status) -> None:
        self._statuses.append(status)
        self._news.set()

    async def _has_room(self) -> None:
        """A replay goes no faster than the reader."""
        if len(self._delivery.backlog) >= MOST_UNREAD:
            self._room.clear()
            await self._room.wait()
