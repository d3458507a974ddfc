"""The reconcile queue. It holds only what a subscriber has yet to finish, and does no I/O."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from contractbus._decoding import Decoder, read_stamp
from contractbus._generated import Record


@dataclass(frozen=True, slots=True)
class Outcome:
    """How an attempt ended."""

    requeue_after: float | None = None
    error: Exception | None = None
    is_terminal: bool = False


class Claim(Protocol):
    """A member's right to make one attempt at a record of its group."""

    def begin(self, cancel: Callable[[], None]) -> bool:
        """Returns False if the right has lapsed. If it lapses later, `cancel` is called."""

    def end(self, outcome: Outcome | None) -> None:
        """There is no outcome if the attempt was cancelled."""


class Entry:
    """One change, on its way to a subscriber.

    It stays JSON until it is read. Models take several times the memory, and a page of them keeps the garbage collector
    busier than skimming each line first does.
    """

    __slots__ = ("_decoder", "_line", "claim", "is_new", "key", "stamp")

    def __init__(self, decoder: Decoder, line: bytes) -> None:
        """Raises an UnreadableError. A record that only does not fit its type fails when it is read."""
        self._decoder = decoder
        self._line = line
        self.stamp = read_stamp(line)
        self.key = self.stamp["key"]
        self.claim: Claim | None = None
        self.is_new = False
        """The subscriber has had no earlier state of the record."""

    def read(self) -> Record:
        """Each call gives a copy that nobody else holds. Raises a RecordError."""
        record = self._decoder.decode(self._line)
        if self.claim and record.model_extra:
            record.model_extra.pop("ackId", None)
        return record


@dataclass(slots=True, eq=False)
class Job:
    entry: Entry
    is_unseen: bool
    """The subscriber knows nothing of the record, so it needs no gone."""
    ticket: int = 0
    """The number of the oldest change that no attempt has begun to serve; 0 if there is none."""
    serving: int = 0
    """The ticket of the attempt under way."""
    is_running: bool = False
    failures: int = 0
    timer: asyncio.TimerHandle | None = None


@dataclass(slots=True, eq=False)
class _Barrier:
    last_ticket: int
    remaining: int
    passed: Callable[[], None]


class Backlog:
    """Gives out each record once at a time, and again if it has changed meanwhile. Workspaces take turns."""

    def __init__(self, on_ready: Callable[[], None]) -> None:
        self._on_ready = on_ready
        self._jobs: dict[str, Job] = {}
        self._ready: OrderedDict[str, OrderedDict[str, Job]] = OrderedDict()
        self._barriers: dict[_Barrier, None] = {}
        self._last_ticket = 0
        self._open_tickets = 0

    def __len__(self) -> int:
        return len(self._jobs)

    def put(self, entry: Entry) -> None:
        """Replaces any earlier state of the record, and cuts its delay short."""
        job = self._jobs.get(entry.key)
        if job is None:
            job = self._jobs[entry.key] = Job(entry, entry.is_new)
        elif entry.stamp["gone"] and job.is_unseen:
            self._drop(job)
            return
        job.entry = entry
        if not job.ticket:
            self._last_ticket = job.ticket = self._last_ticket + 1
            self._open_tickets += 1
        if not job.is_running:
            self._make_ready(job)

    def take(self) -> Job | None:
        if not self._ready:
            return None
        workspace, lane = self._ready.popitem(last=False)
        _, job = lane.popitem(last=False)
        if lane:
            self._ready[workspace] = lane
        job.serving, job.ticket, job.is_running, job.is_unseen = job.ticket, 0, True, False
        return job

    def finish(self, job: Job, again_after: float | None = None) -> None:
        job.is_running = False
        if job.ticket:
            self._make_ready(job)
        elif again_after is None:
            del self._jobs[job.entry.key]
        else:
            job.timer = asyncio.get_running_loop().call_later(again_after, self._make_ready, job)
        self._settle(job.serving)

    def after_attempts(self, passed: Callable[[], None]) -> Callable[[], None]:
        """Calls back once each change so far has had one attempt. Returns a function that cancels this."""
        barrier = _Barrier(self._last_ticket, self._open_tickets, passed)
        if barrier.remaining:
            self._barriers[barrier] = None
        else:
            passed()
        return lambda: self._barriers.pop(barrier, None)

    def clear(self) -> None:
        for job in self._jobs.values():
            if job.timer:
                job.timer.cancel()
        self._jobs.clear()
        self._ready.clear()
        self._barriers.clear()

    def _make_ready(self, job: Job) -> None:
        if job.timer:
            job.timer.cancel()
            job.timer = None
        workspace = job.entry.stamp["workspace"]
        lane = self._ready.get(workspace)
        if lane is None:
            lane = self._ready[workspace] = OrderedDict()
        lane[job.entry.key] = job
        self._on_ready()

    def _drop(self, job: Job) -> None:
        key, workspace = job.entry.key, job.entry.stamp["workspace"]
        del self._jobs[key], self._ready[workspace][key]
        if not self._ready[workspace]:
            del self._ready[workspace]
        self._settle(job.ticket)

    def _settle(self, ticket: int) -> None:
        if not ticket:
            return
        self._open_tickets -= 1
        for barrier in list(self._barriers):
            barrier.remaining -= ticket <= barrier.last_ticket
            if not barrier.remaining and barrier in self._barriers:
                del self._barriers[barrier]
                barrier.passed()
