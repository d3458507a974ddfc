import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from contractbus._backlog import Backlog
from contractbus._status import Stale, Status, Synced

States = Mapping[str | None, Status | None]
"""By source, or under `None` for one workspace. The state is `None` during a replay."""


@dataclass
class _Slot:
    wanted: Status | None = None
    told: Status | None = None
    cancel: Callable[[], None] | None = None

    @property
    def is_settled(self) -> bool:
        return self.told is not None and self.told == self.wanted and not _is_stale(self.told, "starting")


def _is_stale(status: Status, reason: str) -> bool:
    return isinstance(status, Stale) and status.reason == reason


class StatusBoard:
    """Tells of each source's status when it changes: `Stale` at once, and `Synced` after the records before it."""

    def __init__(self, backlog: Backlog, tell: Callable[[Status], None]) -> None:
        self._backlog = backlog
        self._tell = tell
        self._slots: dict[str | None, _Slot] = {}
        self._has_synced = False
        self._is_closed = False
        self._synced_or_closed = asyncio.Event()

    @property
    def overall(self) -> Status:
        """Sources that do not serve the topic count only if no source does."""
        told = [slot.told or Stale("starting", source=source) for source, slot in self._slots.items()]
        serving = [status for status in told if not _is_stale(status, "not-served")]
        if not serving:
            return told[0] if told else Stale("starting")
        return next((status for status in serving if isinstance(status, Stale)), Synced())

    async def first_sync(self) -> bool:
        """Waits until one source is synced, and every other is synced or has failed. False if it closes first."""
        await self._synced_or_closed.wait()
        return self._has_synced

    def close(self) -> None:
        self._is_closed = True
        self._synced_or_closed.set()

    def update(self, states: States) -> None:
        departed = {source: slot for source, slot in self._slots.items() if source not in states}
        self._slots = {source: self._slots.get(source) or _Slot() for source in states}
        for source, state in states.items():
            self._want(self._slots[source], state and replace(state, source=source), source)
        for source, slot in departed.items():
            # A state that names no source speaks for all of them.
            is_spoken_for = source is None or None in states
            if slot.cancel:
                slot.cancel()
            if not is_spoken_for:
                self._announce(slot, Stale("not-served", source=source))

    def _want(self, slot: _Slot, wanted: Status | None, source: str | None) -> None:
        if wanted == slot.wanted:
            return
        if slot.cancel:
            slot.cancel()
        slot.wanted, slot.cancel = wanted, None
        if isinstance(wanted, Synced):
            slot.cancel = self._backlog.after_attempts(partial(self._announce, slot, wanted))
        elif wanted:
            self._announce(slot, wanted)
        elif isinstance(slot.told, Synced):
            self._announce(slot, Stale("repairing", source=source))

    def _announce(self, slot: _Slot, status: Status) -> None:
        if self._is_closed:
            return
        if status != slot.told:
            slot.told = status
            self._tell(status)
        slots = self._slots.values()
        if all(each.is_settled for each in slots) and any(isinstance(each.told, Synced) for each in slots):
            self._has_synced = True
            self._synced_or_closed.set()
