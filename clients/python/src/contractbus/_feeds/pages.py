import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from contractbus._async import if_overdue
from contractbus._decoding import Page, read_page
from contractbus._transport.base import ANSWER_SECONDS, Route, Transport, encode

_PAGE_BYTES = 256 * 1024
# The requests that may be answered at any moment share these bytes, however many subscriptions there are.
_SHARED_BYTES = 2 * _PAGE_BYTES
_LEAST_SHARE_BYTES = 4 * 1024
# Beside those, so many whole pages may be on their way.
_WHOLE_PAGES = 4


class PageRequests:
    """Sends the watch's requests for one connection, within one budget of bytes.

    Without that, many replays would queue more than a slow link carries before their timeouts.
    """

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._whole_pages = asyncio.Semaphore(_WHOLE_PAGES)
        self._readers = 0

    @contextmanager
    def sharing(self) -> Iterator[None]:
        self._readers += 1
        try:
            yield
        finally:
            self._readers -= 1

    async def ask(
        self,
        route: Route,
        body: dict[str, object],
        after: Page | None,
        wait: float = 0,
        on_overdue: Callable[[], None] = lambda: None,
    ) -> Page:
        """`after` is the page before. An overdue reply is awaited for as long as it may be behind other data."""

        async def exchange(wait: float, most_bytes: int) -> Page:
            request = encode({**body, "waitMs": round(wait * 1000), "maxBytes": most_bytes})
            with if_overdue(wait + ANSWER_SECONDS, on_overdue):
                return read_page(await self.transport.request(route, request, wait + ANSWER_SECONDS))

        if after:
            body = {**body, "cursor": after.cursor}
        if not (after and after.has_more):
            return await exchange(wait, max(_LEAST_SHARE_BYTES, _SHARED_BYTES // self._readers))
        async with self._whole_pages:
            return await exchange(0, max(_PAGE_BYTES, after.next_bytes or 0))
