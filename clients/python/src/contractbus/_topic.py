import asyncio
import builtins
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Generic, TypeGuard, TypeVar, Unpack, overload

from contractbus._async import AwaitOrEnter
from contractbus._delivery import Connection
from contractbus._errors import ClosedError, StaleError, UsageError
from contractbus._feeds.work import Membership
from contractbus._generated import Gone, Record
from contractbus._names import is_any_name, is_object_name
from contractbus._selector import Filters, Selector
from contractbus._status import ADVICE, Stale, Synced
from contractbus._subscription import Observing, Requeue, Subscription, subscribed
from contractbus._watch import RecordT, Watch

MatchT = TypeVar("MatchT")

BUILT_IN_TOPICS = ("events", "contracts", "workers", "engines", "cache")


class Topic(Generic[RecordT]):
    """One topic, in one workspace or in those of a glob. Each call is a subscription of its own, with its own replay.

    Every call takes the keywords of `Filters`. Times are in seconds.
    """

    def __init__(self, connection: Connection, selector: Selector) -> None:
        self._connection = connection
        self._selector = selector

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._selector}>"

    def observe(
        self,
        observer: Callable[[RecordT | Gone], Awaitable[Requeue | None] | Requeue | None],
        *,
        concurrency: int = 2,
        group: str | None = None,
        member: str | None = None,
        member_timeout: float | None = None,
        on_status: Callable[[Synced | Stale], object] | None = None,
        on_error: Callable[[Exception, Record], object] | None = None,
        **filters: Unpack[Filters],
    ) -> AwaitOrEnter[None, Subscription]:
        """Runs `observer` for each record that exists, and then for every change.

        `await` it to observe until the task is cancelled or the bus closes. With `async with`, it observes beside the
        block, and gives a `Subscription`.

        Each attempt is a task, and has its own copy of the change. A record has one attempt at a time, and if it
        changes meanwhile, one more with its newest state. An observer may return `Requeue`. If it raises, it is run
        again after 0.5 s, doubling up to 5 min, unless that is a `TerminalError`. A record that does not fit the
        topic's type is a terminal failure, with a `RecordError`.

        Args:
            concurrency: How many records are handled at a time. Workspaces take turns.
            group: Shares the records among all observers with this name and the same filters. One member holds a
                record at a time. Its attempt is cancelled before the record can go to another, so an observer must
                neither block the event loop nor suppress its cancellation.
            member: What `contractbus groups` calls this member. By default: the host, the process id and a number.
            member_timeout: How long the member may be silent before it loses its records: 10 by default, 1 to 600.
            on_status: Called when a source becomes `Synced` or `Stale`. It must not be async.
            on_error: Called after each failed attempt, which is otherwise logged. It must not be async.
        """
        selector = self._selector.where(filters)
        if not callable(observer):
            raise UsageError("observer must be a function")
        if not isinstance(concurrency, int) or concurrency < 1:
            raise UsageError("concurrency must be a whole number, from 1 up")
        for name, callback in ("on_status", on_status), ("on_error", on_error):
            if callback is not None:
                _check_plain_function(name, callback)
        membership = None
        if group is not None:
            key = self._connection.group_key
            membership = Membership.checked(selector, group, key, member, member_timeout, concurrency)
        elif member is not None or member_timeout is not None:
            raise UsageError("member and member_timeout go with group")
        observing = Observing(selector, observer, concurrency, membership, on_status, on_error)

        async def observe() -> None:
            subscription = Subscription(self._connection, observing)
            try:
                await subscription.wait_closed()
            finally:
                await subscription.close()

        return AwaitOrEnter(observe(), subscribed(self._connection, observing))

    def watch(self, **filters: Unpack[Filters]) -> Watch[RecordT]:
        """Iterates over the records, `Synced`, and then each change. A slow reader skips to a record's latest state."""
        return Watch(self._connection, self._selector.where(filters))

    async def list(self, *, timeout: float | None = 30, **filters: Unpack[Filters]) -> builtins.list[RecordT]:
        """The records that exist, by workspace and name.

        Raises a `StaleError` if that cannot be known in time, and at once if the topic is not served or not permitted.
        """
        return await list_records(self._connection, self._selector.where(filters), timeout)

    async def get(self, name: str, *, timeout: float | None = 30, **filters: Unpack[Filters]) -> RecordT | None:
        """Like `list`, for one name. If several records have that name, it gives the first."""
        selector = self._selector.where(filters)
        if not isinstance(name, str):
            raise UsageError("name must be text")
        if not (is_object_name if selector.topic in BUILT_IN_TOPICS else is_any_name)(name):
            return None
        named = replace(selector, filters={**selector.filters, "name": name})
        records: builtins.list[RecordT] = await list_records(self._connection, named, timeout)
        return records[0] if records else None

    @overload
    async def wait_for(  # type: ignore[overload-overlap]
        self, matches: Callable[[RecordT | Gone], TypeGuard[MatchT]], **filters: Unpack[Filters]
    ) -> MatchT: ...

    @overload
    async def wait_for(
        self, matches: Callable[[RecordT | Gone], object], **filters: Unpack[Filters]
    ) -> RecordT | Gone: ...

    async def wait_for(self, matches: Callable[[RecordT | Gone], object], **filters: Unpack[Filters]) -> object:
        """The first change that matches, replayed or live. It waits through outages, so use `asyncio.timeout`."""
        _check_plain_function("matches", matches)
        async with self.watch(**filters) as watch:
            async for item in watch:
                if not isinstance(item, Synced | Stale) and matches(item):
                    return item
        raise ClosedError("the bus is closed")


def _check_plain_function(name: str, function: object) -> None:
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise UsageError(f"{name} must be a function that is not async")


async def list_records(connection: Connection, selector: Selector, timeout: float | None) -> list[RecordT]:
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise UsageError("timeout must be a number of seconds above 0, or None")
    records: dict[str, RecordT] = {}
    advice: str | None = "the time ran out before the state was known; allow more, and check the workspace's name"
    async with Watch[RecordT](connection, replace(selector, once=True)) as watch:
        try:
            async with asyncio.timeout(timeout):
                async for item in watch:
                    if isinstance(item, Gone):
                        records.pop(item.key, None)
                    elif isinstance(item, Record):
                        records[item.key] = item
                    elif isinstance(status := watch.status, Synced):
                        return [records[key] for key in sorted(records)]
                    elif status.permanent or status.reason == "not-served":
                        raise _stale_error(selector, status)
                    else:
                        advice = None
        except TimeoutError:
            status = watch.status
            raise _stale_error(selector, status if isinstance(status, Stale) else Stale("starting"), advice) from None
    raise ClosedError("the bus is closed")


def _stale_error(selector: Selector, status: Stale, advice: str | None = None) -> StaleError:
    source = f" on source {status.source!r}" if status.source else ""
    cause = advice or status.detail or ADVICE[status.reason]
    return StaleError(f"cannot read {selector}{source} ({status.reason}): {cause}", status.reason)
