from collections.abc import Awaitable, Callable
from contextlib import ExitStack

from contractbus._backlog import Backlog
from contractbus._feeds.held import HeldRecords
from contractbus._feeds.pages import PageRequests
from contractbus._feeds.reader import SourceReader
from contractbus._feeds.sources import Feed
from contractbus._selector import Selector
from contractbus._status_board import StatusBoard


class WatchFeed(Feed[SourceReader]):
    """Feeds one subscription from the watch. A replay awaits `has_room` after each page."""

    def __init__(
        self,
        pages: PageRequests,
        selector: Selector,
        backlog: Backlog,
        board: StatusBoard,
        has_room: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        super().__init__(pages.transport, selector.workspace, board)
        self._pages = pages
        self._selector = selector
        self._backlog = backlog
        self._has_room = has_room
        self._listening = ExitStack()
        self._is_listening = False

    async def run(self) -> None:
        with self._listening:
            await super().run()

    def _new_loop(self, source: str | None) -> SourceReader:
        held = HeldRecords(self._selector.decoder, self._backlog.put)
        return SourceReader(self._pages, self._selector, source, held, self._changed, self._has_room)

    async def _unlisted(self, source: str, loop: SourceReader) -> None:
        # A source whose lease was merely lost with the bucket keeps its records.
        if loop.has_unvouched_records and await self._transport.is_forgotten(source):
            loop.forget()

    def _changed(self) -> None:
        if not self._is_listening and any(reader.has_unvouched_records for reader in self._loops.values()):
            self._is_listening = True
            self._listening.enter_context(self._transport.on_forgotten(self._scope, self._selector.topic, self._forget))
        self._report()

    def _forget(self, workspace: str) -> None:
        for reader in self._loops.values():
            reader.forget(workspace)
