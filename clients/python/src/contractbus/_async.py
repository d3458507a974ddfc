"""What asyncio lacks."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Generic, TypeVar

T = TypeVar("T")
AwaitedT = TypeVar("AwaitedT")

# A loop that was blocked runs its timers before the replies that came meanwhile have been passed on.
_CATCH_UP_SECONDS = 0.1


def now() -> float:
    return asyncio.get_running_loop().time()


@dataclass(frozen=True)
class Backoff:
    first: float
    longest: float

    def after(self, failures: int) -> float:
        """The wait doubles with each failure in a row, less up to a fifth at random."""
        return min(self.longest, self.first * 2.0 ** min(failures - 1, 32)) * random.uniform(0.8, 1)


@contextmanager
def if_overdue(seconds: float, callback: Callable[[], object]) -> Iterator[None]:
    """Calls back if the block takes longer than this, other than because the event loop was blocked."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def catch_up() -> None:
        nonlocal timer
        timer = loop.call_later(_CATCH_UP_SECONDS, callback)

    timer = loop.call_later(seconds - _CATCH_UP_SECONDS, catch_up)
    try:
        yield
    finally:
        timer.cancel()


@asynccontextmanager
async def patient_timeout(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but counts as `if_overdue` does."""
    async with asyncio.timeout(None) as timeout:
        with if_overdue(seconds, lambda: timeout.reschedule(now())):
            yield


async def wait_up_to(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def stop(*tasks: asyncio.Future[Any]) -> None:
    """Cancels the tasks, waits for them, and discards their outcomes."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def gather(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Raises the first error as it is, and leaves no task behind."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await stop(*tasks)


def first_error(error: BaseException) -> BaseException:
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class AwaitOrEnter(Coroutine[Any, Any, AwaitedT], Generic[AwaitedT, T]):
    """A coroutine that may be used with `async with` instead. Python warns if neither is done."""

    def __init__(self, coroutine: Coroutine[Any, Any, AwaitedT], manager: AbstractAsyncContextManager[T]) -> None:
        self._coroutine = coroutine
        self._manager = manager

    def __await__(self) -> Generator[Any, None, AwaitedT]:
        return self._coroutine.__await__()

    def send(self, value: Any, /) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> T:
        self._coroutine.close()
        return await self._manager.__aenter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._manager.__aexit__(kind, error, traceback)
