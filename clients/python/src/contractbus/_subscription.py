import asyncio
import inspect
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from contractbus._async import Backoff, now
from contractbus._backlog import Entry, Job, Outcome
from contractbus._delivery import Connection, Delivery
from contractbus._errors import ClosedError, ContractBusError, RecordError, TerminalError, UsageError
from contractbus._feeds.member import Member
from contractbus._feeds.watch import WatchFeed
from contractbus._feeds.work import CLOSE_SECONDS, Membership
from contractbus._generated import Record
from contractbus._log import logger
from contractbus._selector import Selector
from contractbus._status import Stale, Status, Synced
from contractbus._traces import observing, untraced_context

_RETRIES = Backoff(0.5, 300)


@dataclass(frozen=True, slots=True)
class Requeue:
    """An observer returns this to be run again after so many seconds, or as soon as the record changes."""

    after: float | timedelta

    def __post_init__(self) -> None:
        if not isinstance(self.after, int | float | timedelta) or not 0 <= self.seconds < math.inf:
            raise UsageError("Requeue takes a timedelta or a number of seconds, from 0 up")

    @property
    def seconds(self) -> float:
        return self.after.total_seconds() if isinstance(self.after, timedelta) else self.after


@dataclass(frozen=True)
class Observing:
    """The arguments of `observe`, once checked."""

    selector: Selector
    observer: Callable[[Any], object]
    concurrency: int
    membership: Membership | None
    on_status: Callable[[Status], object] | None
    on_error: Callable[[Exception, Record], object] | None


class _Attempt:
    def __init__(self) -> None:
        self.task: asyncio.Task[Outcome] | None = None
        self.is_cancelled = False

    def start(self, task: asyncio.Task[Outcome]) -> None:
        """An eager task has begun by now, and may have closed its subscription."""
        self.task = task
        if self.is_cancelled:
            task.cancel()

    def cancel(self) -> None:
        if self.task and not self.is_cancelled:
            self.task.cancel()
        self.is_cancelled = True


class Subscription:
    """An observer at work. `async with topic.observe(...)` gives one."""

    def __init__(self, connection: Connection, observing: Observing) -> None:
        self._observing = observing
        self._loop = asyncio.get_running_loop()
        self._context = untraced_context()
        self._attempts: set[_Attempt] = set()
        self._is_dispatch_due = False
        self._stopped_at: float | None = None
        self._ended = asyncio.Event()
        self._on_failure: Callable[[], None] | None = None
        self._delivery = delivery = Delivery(connection, self._dispatch_soon, self._tell)
        selector, backlog, board = observing.selector, delivery.backlog, delivery.board
        if observing.membership:
            feed = Member(connection.transport, observing.membership, backlog, board).run
        else:
            feed = WatchFeed(connection.pages, selector, backlog, board).run
        delivery.start(f"observe {selector}", partial(self._run, feed), self._end)

    @property
    def status(self) -> Synced | Stale:
        """On a glob, `Stale` while any source is."""
        return self._delivery.board.overall

    async def synced(self) -> None:
        """Waits until the first attempt at each replayed record has ended. Raises a `ClosedError` if closed before.

        On a glob, it waits for one source to be synced, and for each other to be synced or to have failed.
        """
        if not await self._delivery.board.first_sync():
            raise self._delivery.error or ClosedError("the subscription is closed")

    async def wait_closed(self) -> None:
        """Waits until the subscription or its bus has closed."""
        await self._ended.wait()
        await self.close()
        if self._delivery.error:
            raise self._delivery.error

    async def close(self) -> None:
        """Cancels the attempts under way, and waits up to 5 s for them. A member leaves its group."""
        await self._delivery.close()

    async def _run(self, feed: Callable[[], Awaitable[None]]) -> None:
        try:
            await feed()
        finally:
            started = self._cancel_attempts()
            if tasks := [attempt.task for attempt in self._attempts if attempt.task]:
                await asyncio.wait(tasks, timeout=max(0, started + CLOSE_SECONDS - now()))
            if self._attempts:
                logger.warning("an observer of %s goes on, though it was cancelled", self._observing.selector)

    def _cancel_attempts(self) -> float:
        """Starts no more of them. Returns when this was first called."""
        self._stopped_at = self._stopped_at or now()
        for attempt in self._attempts:
            attempt.cancel()
        return self._stopped_at

    def _end(self) -> None:
        self._cancel_attempts()
        self._ended.set()
        if self._delivery.error and self._on_failure:
            self._on_failure()

    def _tell(self, status: Status) -> None:
        if on_status := self._observing.on_status:
            _guarded("on_status", on_status, status)

    def _dispatch_soon(self) -> None:
        """A whole page is applied before any of its records runs."""
        if not self._is_dispatch_due:
            self._is_dispatch_due = True
            self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._is_dispatch_due = False
        backlog = self._delivery.backlog
        while not self._stopped_at and len(self._attempts) < self._observing.concurrency and (job := backlog.take()):
            entry, attempt = job.entry, _Attempt()
            if entry.claim and not entry.claim.begin(attempt.cancel):
                backlog.finish(job)
                continue
            self._attempts.add(attempt)
            task = asyncio.create_task(self._attempt(entry), context=self._context.copy())
            task.add_done_callback(partial(self._attempted, job, entry, attempt))
            attempt.start(task)

    async def _attempt(self, entry: Entry) -> Outcome:
        try:
            change = entry.read()
        except RecordError as error:
            return Outcome(error=error, is_terminal=True)
        try:
            membership = self._observing.membership
            with observing(change, self._observing.selector.topic, membership.group if membership else None):
                result = self._observing.observer(change)
                if inspect.isawaitable(result):
                    result = await result
                if result is Requeue:
                    raise UsageError("return Requeue(seconds), not the class")
        except Exception as error:
            return Outcome(error=error, is_terminal=_is_terminal(error))
        return Outcome(requeue_after=result.seconds if isinstance(result, Requeue) else None)

    def _attempted(self, job: Job, entry: Entry, attempt: _Attempt, task: asyncio.Task[Outcome]) -> None:
        self._attempts.remove(attempt)
        # An observer that returns after it was cancelled may have stopped halfway.
        outcome = None if attempt.is_cancelled else _outcome_of(task)
        if outcome and outcome.error is not None:
            self._report(outcome.error, entry)
        if entry.claim:
            entry.claim.end(outcome)
        if not self._stopped_at:
            self._delivery.backlog.finish(job, _delay(job, outcome) if outcome and not entry.claim else None)
            self._dispatch()

    def _report(self, error: Exception, entry: Entry) -> None:
        try:
            change = entry.read()
        except RecordError:
            change = Record.model_validate(entry.stamp)
        if on_error := self._observing.on_error:
            _guarded("on_error", on_error, error, change)
        else:
            logger.warning("an observer failed on %r in %r", change.name, change.workspace, exc_info=error)


def _is_terminal(error: Exception) -> bool:
    """An observer's `TaskGroup` wraps its errors."""
    if isinstance(error, ExceptionGroup):
        return all(map(_is_terminal, error.exceptions))
    return isinstance(error, TerminalError)


def _outcome_of(task: asyncio.Task[Outcome]) -> Outcome:
    try:
        return task.result()
    except BaseException as cause:
        error = ContractBusError(f"the observer ended with {type(cause).__name__}")
        error.__cause__ = cause
        return Outcome(error=error)


def _delay(job: Job, outcome: Outcome) -> float | None:
    if outcome.error is None or outcome.is_terminal:
        job.failures = 0
        return outcome.requeue_after
    job.failures += 1
    return _RETRIES.after(job.failures)


def _guarded(name: str, callback: Callable[..., object], *arguments: object) -> None:
    try:
        callback(*arguments)
    except Exception:
        logger.exception("%s raised an exception", name)


@asynccontextmanager
async def subscribed(connection: Connection, observing: Observing) -> AsyncIterator[Subscription]:
    """If the subscription fails, the block is interrupted, and raises that failure."""
    subscription = Subscription(connection, observing)
    try:
        async with asyncio.timeout(None) as block:
            subscription._on_failure = lambda: block.reschedule(now())
            try:
                yield subscription
            finally:
                subscription._on_failure = None
    except TimeoutError:
        if not block.expired():
            raise
    finally:
        await subscription.close()
    await subscription.wait_closed()
