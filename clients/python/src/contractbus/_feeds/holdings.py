import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from traceback import TracebackException

from contractbus._async import now
from contractbus._backlog import Outcome

# A member gives up after this share of its timeout, which leaves its observers the rest to stop in.
_HOLD = 0.8
# Attempts this quick take less time than a request, so a member that keeps making them asks for records ahead.
_QUICK_SECONDS = 0.002
_MOST_AHEAD = 64
_ERROR_LENGTH = 200
# The most that such a text takes as JSON.
_ERROR_BYTES = 12 * _ERROR_LENGTH
_LONGEST_REQUEUE_MS = 2**31 - 1

Result = dict[str, object]


class Holdings:
    """What a member has from one leader: its records, the results that it has yet to hand in, and for how long."""

    def __init__(self, timeout: float, ended: Callable[[], None]) -> None:
        self.unstarted: dict[str, float] = {}
        """By `ackId`: when each arrived."""
        self.running: dict[str, Callable[[], None]] = {}
        """By `ackId`: what cancels each."""
        self.started_at = 0.0
        self.read_ahead = 0
        self._hold_seconds = timeout * _HOLD
        self._ended = ended
        self._results: dict[str, Result] = {}
        self._deadline = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self.unstarted) + len(self.running)

    def report(self, room_bytes: int) -> tuple[dict[str, Result], list[str]]:
        """Gives what has finished and what is held. A result for which there is no room is named as held."""
        finished, holding = {}, [*self.running, *self.unstarted]
        for ack_id, result in self._results.items():
            if room_bytes > 0:
                finished[ack_id] = result
            else:
                holding.append(ack_id)
            room_bytes -= _ERROR_BYTES if "error" in result else 0
        return finished, holding

    def confirm(self, sent_at: float, finished: dict[str, Result]) -> bool:
        """A leader has answered the request that had these results. Returns whether that is recent enough to act on."""
        for ack_id in finished:
            self._results.pop(ack_id, None)
        self._check_deadline()
        self._deadline = max(self._deadline, sent_at + self._hold_seconds)
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_at(self._deadline, self.revoke)
        return now() < self._deadline

    def take(self, ack_id: str) -> "_Claim":
        self.unstarted[ack_id] = now()
        return _Claim(self, ack_id)

    def give_back(self, before: float) -> bool:
        """Lets go of each record that has waited for a free slot since then. Returns whether there was any."""
        kept = {ack_id: arrived for ack_id, arrived in self.unstarted.items() if arrived >= before}
        has_given = len(kept) < len(self.unstarted)
        if has_given:
            self.unstarted, self.read_ahead = kept, 0
        return has_given

    def revoke(self) -> None:
        """The leader may give the records to others."""
        if self._timer:
            self._timer.cancel()
        self.unstarted.clear()
        for cancel in self.running.values():
            cancel()

    def begin(self, ack_id: str, cancel: Callable[[], None]) -> bool:
        self._check_deadline()
        if self.unstarted.pop(ack_id, None) is None:
            return False
        self.running[ack_id] = cancel
        self.started_at = now()
        return True

    def end(self, ack_id: str, outcome: Outcome | None, seconds: float) -> None:
        del self.running[ack_id]
        self.read_ahead = min(_MOST_AHEAD, self.read_ahead + 1) if seconds < _QUICK_SECONDS else self.read_ahead // 2
        if outcome:
            self._results[ack_id] = {"ackId": ack_id, **_result_of(outcome)}
        self._ended()

    def _check_deadline(self) -> None:
        """Reads the clock, since a loop that was blocked runs other work before its timers."""
        if now() >= self._deadline:
            self.revoke()


@dataclass(slots=True)
class _Claim:
    holdings: Holdings
    ack_id: str
    began_at: float = 0

    def begin(self, cancel: Callable[[], None]) -> bool:
        self.began_at = now()
        return self.holdings.begin(self.ack_id, cancel)

    def end(self, outcome: Outcome | None) -> None:
        self.holdings.end(self.ack_id, outcome, now() - self.began_at)


def _result_of(outcome: Outcome) -> Result:
    if outcome.error is not None:
        # This gives the message even of an exception whose `__str__` raises.
        message = str(TracebackException.from_exception(outcome.error, limit=0))
        text = f"{type(outcome.error).__name__}: {message}"
        return {"error": text[:_ERROR_LENGTH], "terminal": outcome.is_terminal}
    if outcome.requeue_after is None:
        return {}
    # The leader takes 0 for no requeue.
    return {"requeueAfterMs": min(max(1, outcome.requeue_after * 1000), _LONGEST_REQUEUE_MS)}
