import asyncio
import itertools
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, Self

from contractbus._async import Backoff, if_overdue, now, wait_up_to
from contractbus._backlog import Backlog, Entry
from contractbus._decoding import Page, UnreadableError, read_page
from contractbus._errors import UsageError
from contractbus._feeds.failures import DENIED, FAILURES, RATE_LIMITED_SECONDS, is_refused, staleness_after
from contractbus._feeds.holdings import Holdings, Result
from contractbus._feeds.questions import ask_status
from contractbus._log import FailureLog, logger
from contractbus._names import checked
from contractbus._selector import Selector
from contractbus._status import Stale, Status, Synced
from contractbus._transport.base import ANSWER_SECONDS, Transport, encode

# How long the attempts of a subscription that closes are waited for.
CLOSE_SECONDS = 5
_LEAVE_SECONDS = 1
_RETRIES = Backoff(0.05, 1)
# A member with no room waits so long for an attempt to end, so that one request can do for both. It then gives back
# each record that has not begun.
_LINGER_SECONDS = 0.05
_MOST_HELD = 1_000
_REQUEST_BYTES = 512 * 1024
# About what an `ackId` takes of a request, beside its record's key.
_ACK_ID_BYTES = 96
_NO_SUBJECT = "the leader answers, but not on the work subject: print this user's grants again, with --groups"

_members = itertools.count(1)
# It is one count for all loops, since a loop may go on from the cursor of an earlier one.
_requests = itertools.count(1)


@dataclass(frozen=True, repr=False)
class Membership:
    selector: Selector
    group: str
    identity: dict[str, object]
    timeout: float
    concurrency: int

    @classmethod
    def checked(
        cls,
        selector: Selector,
        group: str,
        key: str | None,
        member: str | None,
        timeout: float | None,
        concurrency: int,
    ) -> Self:
        if member is None:
            member = f"{socket.gethostname()[:100]}/{os.getpid()}/{next(_members)}"
        for argument, name in ("group", group), ("member", member):
            checked(argument, name, r"[^\x00-\x1f\x7f-\x9f]{1,128}", "1 to 128 characters, with no control character")
        timeout = 10 if timeout is None else timeout
        if not (isinstance(timeout, int | float) and 1 <= timeout <= 600):
            raise UsageError("member_timeout must be from 1 to 600 seconds")
        if concurrency > _MOST_HELD:
            logger.warning("a member holds no more than %d records of one source at a time", _MOST_HELD)
        identity: dict[str, object] = {"group": group, "groupKey": key, "member": member}
        return cls(selector, group, identity | {"timeoutMs": round(timeout * 1000)}, timeout, concurrency)


class Owner(Protocol):
    def room_for(self, loop: "WorkLoop") -> int:
        """How many more records the loop may ask for."""

    def freed(self) -> None:
        """Another loop may have more room now."""

    def changed(self) -> None:
        """A loop's state has changed."""


@dataclass(frozen=True)
class _Request:
    number: int
    sent_at: float
    finished: dict[str, Result]
    wait: float
    collects: bool
    """It asks again for the records that had to be given back."""
    body: bytes


class WorkLoop:
    """Repeats the request for work, for one member and one source.

    When an attempt ends it asks at once, and the leader then answers the request that it was holding. Replies are used
    in the order of their requests, and a late one is dropped.
    """

    def __init__(
        self, transport: Transport, membership: Membership, source: str | None, backlog: Backlog, owner: Owner
    ) -> None:
        self.state: Status | None = None
        self.cursor: str | None = None
        self.holdings = Holdings(membership.timeout, self._ended)
        self._transport = transport
        self._membership = membership
        self._source = source
        self._route = membership.selector.route("work", source)
        self._backlog = backlog
        self._owner = owner
        self._log = FailureLog(f"asking for work on {membership.selector}")
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._sent = self._answered = self._failures = self._asked_for = self._longest_key = 0
        self._answered_at = now()
        self._is_reset = False
        """The group has started over, and has not been synced since."""
        self._has_given_back = False
        self._is_unexplained = False

    @property
    def is_in_use(self) -> bool:
        return len(self.holdings) > 0 or not isinstance(self.state, Stale)

    @property
    def is_owed(self) -> bool:
        """It had to give records back for want of a slot, and has not asked for any since."""
        return self._has_given_back and not self._failures

    def review(self) -> None:
        """A slot may have become free, so it asks again if it last asked for nothing."""
        if not self._asked_for and not self._failures and self.cursor and self._owner.room_for(self):
            self._due.set()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    if outage := self._transport.outage:
                        self._set_state(outage)
                        await self._transport.pause(_RETRIES.longest)
                        continue
                    tasks.create_task(self._exchange(self._next_request()))
                    if self._is_unexplained:
                        self._is_unexplained = False
                        tasks.create_task(self._ask_why())
                    await self._due.wait()
        finally:
            await self._leave()

    async def _leave(self) -> None:
        """Gives each record back as soon as its attempt has ended."""
        self.holdings.revoke()
        self._failures = 0
        deadline = now() + CLOSE_SECONDS
        while self.cursor and not self._transport.outage:
            request, is_last = self._next_request(leaving=True), not self.holdings.running or now() >= deadline
            with suppress(TimeoutError, *FAILURES):
                async with asyncio.timeout(_LEAVE_SECONDS):
                    await self._transport.request(self._route, request.body, _LEAVE_SECONDS)
            if is_last:
                break
            await wait_up_to(deadline - now(), self._due)
        self._ask_in(None)

    def _ended(self) -> None:
        if not self._failures:
            self._due.set()
        self._owner.freed()

    def _ask_in(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, self._due.set)

    def _next_request(self, *, leaving: bool = False) -> _Request:
        membership, holdings, sent_at = self._membership, self.holdings, now()
        self._sent = next(_requests)
        self._due.clear()
        self._has_given_back |= holdings.give_back(sent_at - _LINGER_SECONDS)
        self._ask_in(_LINGER_SECONDS if holdings.unstarted else None)
        # A request names each record that the member holds, and must fit into one message.
        room_bytes = min(_REQUEST_BYTES, self._transport.max_payload) // 3
        most = min(_MOST_HELD, room_bytes // (self._longest_key + _ACK_ID_BYTES) + 1)
        finished, holding = holdings.report(room_bytes)
        self._asked_for = self._owner.room_for(self)
        collects = self._has_given_back and self._asked_for > 0
        is_urgent = self._failures or collects or leaving or len(holding) > len(holdings)
        # The request is the member's heartbeat too.
        wait = 0 if is_urgent else min(2, membership.timeout / 5)
        body = {
            **membership.selector.body,
            **membership.identity,
            "cursor": self.cursor,
            "finished": list(finished.values()),
            "holding": holding,
            "concurrency": min(most, len(holding) + self._asked_for),
            "waitMs": int(wait * 1000),
            "sequence": self._sent,
            "leaving": leaving or None,
        }
        return _Request(self._sent, sent_at, finished, wait, collects, encode(body))

    async def _exchange(self, request: _Request) -> None:
        try:
            # On a slow link, a reply that is overdue may still bring work.
            with if_overdue(request.wait + ANSWER_SECONDS, lambda: self._failed(request, None)):
                data = await self._transport.request(self._route, request.body, request.wait + self._membership.timeout)
            if request.number < self._answered:
                return
            page = read_page(data)
            self._receive(request, page)
        except FAILURES as error:
            self._failed(request, error)
            return
        if request.collects:
            self._has_given_back = False
            self._owner.freed()
        is_full = page.lines and not self._owner.room_for(self)
        if request.number == self._sent and not is_full:
            self._due.set()
        elif page.lines:
            self._ask_in(_LINGER_SECONDS)

    def _receive(self, request: _Request, page: Page) -> None:
        entries = [Entry(self._membership.selector.decoder, line) for line in page.lines]
        ack_ids = [entry.stamp.get("ackId", "") for entry in entries]
        if not all(ack_ids):
            raise UnreadableError("the bus gave out a record without an ackId")
        self.cursor, self._answered, self._answered_at, self._failures = page.cursor, request.number, now(), 0
        self._log.clear()
        if page.reset:
            logger.warning("a group on %s is replayed, and may have missed deletions", self._membership.selector)
            self._is_reset = True
            self._set_state(Stale("repairing"))
        if self.holdings.confirm(request.sent_at, request.finished):
            for entry, ack_id in zip(entries, ack_ids, strict=True):
                self._longest_key = max(self._longest_key, len(entry.key))
                entry.claim = self.holdings.take(ack_id)
                self._backlog.put(entry)
        if page.state == "synced":
            self._is_reset = False
            self._set_state(Synced())
        elif page.state == "stale":
            self._set_state(Stale(page.reason, page.detail))
        # A new leader's first replies are no reason to doubt a member that is synced.
        elif not isinstance(self.state, Synced):
            self._set_state(Stale("repairing") if self._is_reset else None)

    def _failed(self, request: _Request, error: Exception | None) -> None:
        """Without an error, the reply is overdue."""
        if request.number != self._sent:
            return
        stale = staleness_after(error, self._transport)
        self._failures += 1
        self._ask_in((DENIED if stale.permanent else _RETRIES).after(self._failures))
        if self._transport.outage:
            self._set_state(stale)
        elif is_refused(error, "unavailable"):
            self._set_state(Stale("starting"))
        elif stale.detail is None:
            self._is_unexplained = True
        elif not (is_refused(error, "rate-limited") and now() < self._answered_at + RATE_LIMITED_SECONDS):
            self._log.report(stale.detail)
            self._set_state(stale)

    async def _ask_why(self) -> None:
        """Silence may mean that there is no leader, or that it does not serve the topic or hear the request."""
        answered, leader = self._answered, None
        with suppress(TimeoutError):
            # The transport's own timeout comes first, unless it waits for a connection that has stalled.
            async with asyncio.timeout(ANSWER_SECONDS + 1):
                leader = await ask_status(self._transport, self._membership.selector.route("status", self._source))
        if self._answered != answered:
            return
        if leader and not leader.synced:
            self._set_state(Stale(leader.reason, leader.detail))
        else:
            # In an account of its own, a tenant reaches only the subjects that are imported.
            is_unheard = leader and not answered and self._failures > 3 and self._source is None
            self._set_state(Stale("unanswered", _NO_SUBJECT if is_unheard else None))

    def _set_state(self, state: Status | None) -> None:
        if state != self.state:
            self.state = state
            self._owner.changed()
