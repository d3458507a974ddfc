import asyncio
from abc import ABC, abstractmethod
from typing import Generic, Protocol, TypeVar

from contractbus._async import if_overdue
from contractbus._feeds.failures import DENIED, FAILURES, POLLING, staleness_after
from contractbus._log import FailureLog
from contractbus._names import Glob
from contractbus._status import Stale, Status
from contractbus._status_board import StatusBoard
from contractbus._transport.base import ANSWER_SECONDS, DeniedError, Transport


class SourceLoop(Protocol):
    state: Status | None
    """None during a replay."""

    @property
    def is_in_use(self) -> bool:
        """False if it is stale, and holds no record."""

    async def run(self) -> None: ...


LoopT = TypeVar("LoopT", bound=SourceLoop)


class Feed(ABC, Generic[LoopT]):
    """Runs one loop for a workspace, or one for each source that a glob reaches, as the sources come and go."""

    def __init__(self, transport: Transport, scope: str | Glob, board: StatusBoard) -> None:
        self._transport = transport
        self._scope = scope
        self._board = board
        self._loops: dict[str | None, LoopT] = {}
        self._sourceless: Stale | None = None

    @abstractmethod
    def _new_loop(self, source: str | None) -> LoopT: ...

    @abstractmethod
    async def _unlisted(self, source: str, loop: LoopT) -> None:
        """The bus no longer lists this source. Its loop is stopped next, unless that is in use."""

    async def run(self) -> None:
        """Ends only if it is cancelled, or by a UsageError."""
        if isinstance(self._scope, Glob):
            async with asyncio.TaskGroup() as tasks:
                await self._follow_sources(self._scope, tasks)
        else:
            self._loops[None] = self._new_loop(None)
            await self._loops[None].run()
            await asyncio.Future()

    def _report(self) -> None:
        self._board.update({source: loop.state for source, loop in self._loops.items()} or {None: self._sourceless})

    def _set_sourceless(self, stale: Stale) -> None:
        """This is a glob's status for as long as it has no source. Those that it has go on as they are."""
        self._sourceless = stale
        self._report()

    async def _follow_sources(self, glob: Glob, tasks: asyncio.TaskGroup) -> None:
        running: dict[str | None, asyncio.Task[None]] = {}
        log, failures = FailureLog(f"listing the sources of {glob.pattern!r}"), 0
        while True:
            backoff = POLLING
            try:
                with if_overdue(ANSWER_SECONDS, lambda: self._set_sourceless(Stale("unanswered"))):
                    listed = await self._transport.sources(glob)
                for new in sorted(set(listed) - self._loops.keys()):
                    self._loops[new] = self._new_loop(new)
                    running[new] = tasks.create_task(self._loops[new].run())
                for source, loop in list(self._loops.items()):
                    if source is not None and source not in listed:
                        await self._unlisted(source, loop)
                        if not loop.is_in_use:
                            del self._loops[source]
                            running.pop(source).cancel()
                log.clear()
                stale = Stale("unanswered")
            except FAILURES as error:
                stale = staleness_after(error, self._transport)
                backoff = DENIED if isinstance(error, DeniedError) else POLLING
                log.report(None if self._transport.outage else stale.detail)
            self._set_sourceless(stale)
            failures += 1
            await self._transport.pause(POLLING.longest if self._loops else backoff.after(failures))
