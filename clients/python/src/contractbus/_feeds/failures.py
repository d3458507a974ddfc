from contractbus._async import Backoff
from contractbus._decoding import RefusedError, UnreadableError
from contractbus._errors import UsageError
from contractbus._status import Stale
from contractbus._transport.base import DeniedError, RequestError, Transport, UnsentError

FAILURES = (RequestError, RefusedError, UnreadableError)
"""What a request to a leader can end in."""

POLLING = Backoff(0.05, 2)
# NATS logs each request that it denies.
DENIED = Backoff(2, 30)
# A request that reaches no leader costs little, so for about as long as a takeover lasts it is soon repeated.
_LEADERLESS = Backoff(0.05, 0.5)
_LEADERLESS_FAILURES = 20
# A subscriber whose requests are refused for their rate is stale only after so long.
RATE_LIMITED_SECONDS = 4


def watch_backoff(error: Exception, failures: int) -> Backoff:
    if isinstance(error, DeniedError):
        return DENIED
    return _LEADERLESS if isinstance(error, UnsentError) and failures <= _LEADERLESS_FAILURES else POLLING


def is_refused(error: Exception | None, code: str) -> bool:
    return isinstance(error, RefusedError) and error.refusal.code == code


def staleness_after(error: Exception | None, transport: Transport) -> Stale:
    """It has a detail unless the bus was merely silent. Raises a UsageError if the request itself is wrong."""
    if is_refused(error, "invalid") or is_refused(error, "too-large"):
        raise UsageError(str(error)) from None
    if transport.outage:
        return transport.outage
    if isinstance(error, DeniedError):
        return Stale("forbidden", str(error), permanent=True)
    if isinstance(error, RequestError):
        return Stale("unanswered", error.detail)
    return Stale("unanswered", str(error) if error else None)
