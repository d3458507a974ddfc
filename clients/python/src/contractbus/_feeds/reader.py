import asyncio
from collections.abc import Awaitable, Callable

from contractbus._async import now, stop
from contractbus._decoding import Page
from contractbus._feeds.failures import FAILURES, RATE_LIMITED_SECONDS, is_refused, staleness_after, watch_backoff
from contractbus._feeds.held import HeldRecords
from contractbus._feeds.missing import MissingRecords
from contractbus._feeds.pages import PageRequests
from contractbus._log import FailureLog
from contractbus._selector import Selector
from contractbus._status import Stale, Status, Synced

# A leader that dies says nothing, so no request waits longer than this.
_WAIT_SECONDS = 2
_REVIEW_MISSING_SECONDS = 2
# The passes of the event loop that a request needs to reach its socket.
_PASSES_TO_SEND = 3


class SourceReader:
    """Repeats the watch's request for one subscription and one source, and passes on what has changed."""

    def __init__(
        self,
        pages: PageRequests,
        selector: Selector,
        source: str | None,
        held: HeldRecords,
        changed: Callable[[], None],
        has_room: Callable[[], Awaitable[None]] | None,
    ) -> None:
        self.state: Status | None = None
        self._pages = pages
        self._selector = selector
        self._route = selector.route("watch", source)
        self._held = held
        self._missing = MissingRecords(held, pages, selector, source)
        self._changed = changed
        self._has_room = has_room
        self._log = FailureLog(f"reading {selector}")
        self._cursor: str | None = None
        self._is_resetting = False
        """A replay has begun, and the records that it did not give have yet to be dropped."""
        self._is_paging = False
        self._has_forgotten = False
        self._failures = 0
        self._answered_at = self._reviewed_at = now()

    @property
    def is_in_use(self) -> bool:
        return len(self._held) > 0 or not isinstance(self.state, Stale)

    @property
    def has_unvouched_records(self) -> bool:
        """Only records that no leader vouches for can be forgotten."""
        return bool(self._held.missing if isinstance(self.state, Synced) else self.state and len(self._held))

    def forget(self, workspace: str | None = None) -> None:
        """Drops the records that no leader vouches for, of one workspace or of all."""
        if not self.has_unvouched_records:
            return
        if not isinstance(self.state, Synced):
            # The cursor would tell a later leader that these records are still held.
            self._cursor, self._has_forgotten = None, True
            self._held.reset()
        for record in list(self._held.missing.values()):
            if workspace in {None, record["workspace"]}:
                self._held.drop(record)

    async def run(self) -> None:
        with self._pages.sharing():
            while not (self._selector.once and isinstance(self.state, Synced)):
                try:
                    await self._read()
                except FAILURES as error:
                    self._failed(error)
                    backoff = watch_backoff(error, self._failures)
                    await self._pages.transport.pause(backoff.after(self._failures))

    async def _read(self) -> None:
        """Returns if it has to begin again, or has read once."""
        self._has_forgotten = False
        # The pages that were under way before an outage lack what has changed since, so their `synced` does not count.
        is_outdated = self._is_paging
        # The cursor may say that the subscriber knows the state, although it has since counted itself stale.
        page = await self._ask(None, 0)
        while not self._has_forgotten:
            if page.has_more:
                page = await self._apply_and_read_ahead(page)
                continue
            self._apply(page)
            if is_outdated and page.state == "synced":
                page.state = "replaying"
            is_outdated = False
            if page.state == "synced" and not await self._review_missing():
                self._cursor = None
                return
            self._answered(page)
            if page.state == "synced" and self._selector.once:
                return
            page = await self._ask(page, _WAIT_SECONDS)

    async def _apply_and_read_ahead(self, page: Page) -> Page:
        following = asyncio.create_task(self._ask(page, 0))
        try:
            for _ in range(_PASSES_TO_SEND):
                await asyncio.sleep(0)
            if not self._has_forgotten:
                self._apply(page)
                self._answered(page)
            if self._has_room and self.state is None:
                await self._has_room()
            return await following
        except BaseException:
            await stop(following)
            raise

    async def _ask(self, after: Page | None, wait: float) -> Page:
        body = {**self._selector.body, "cursor": self._cursor}
        return await self._pages.ask(self._route, body, after, wait, lambda: self._set_state(Stale("unanswered")))

    def _apply(self, page: Page) -> None:
        """The records and the cursor change together or not at all, since the cursor says which records are held."""
        self._held.apply(page.lines, reset=page.reset)
        self._is_resetting |= page.reset
        self._is_paging = page.has_more
        self._cursor = page.cursor

    async def _review_missing(self) -> bool:
        """The cursor does not cover the records of an unserved workspace. Returns False if they now need a replay."""
        is_due = not isinstance(self.state, Synced) or now() > self._reviewed_at + _REVIEW_MISSING_SECONDS
        is_settled = True
        if self._held.missing and self._is_resetting:
            await self._missing.drop()
        elif self._held.missing and is_due:
            is_settled = await self._missing.are_still_stored()
        else:
            self._is_resetting = False
            return True
        self._reviewed_at, self._is_resetting = now(), False
        self._changed()
        return is_settled and not self._has_forgotten

    def _answered(self, page: Page) -> None:
        self._failures, self._answered_at = 0, now()
        self._log.clear()
        if page.state == "stale":
            self._set_state(Stale(page.reason, page.detail))
        elif page.state == "synced" and not page.has_more:
            self._set_state(Synced())
        # Changes that take more than one page are no reason to doubt a subscriber that is synced.
        elif self._is_resetting or not isinstance(self.state, Synced):
            self._set_state(None)

    def _failed(self, error: Exception) -> None:
        self._failures += 1
        if is_refused(error, "rate-limited") and now() < self._answered_at + RATE_LIMITED_SECONDS:
            return
        stale = staleness_after(error, self._pages.transport)
        if not self._pages.transport.outage and not (self._selector.once and stale.permanent):
            self._log.report(stale.detail)
        self._set_state(stale)

    def _set_state(self, state: Status | None) -> None:
        if state != self.state:
            self.state = state
            self._changed()
