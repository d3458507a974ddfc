import logging

logger = logging.getLogger("contractbus")


class FailureLog:
    """Logs the failures of something that is repeated, once for each new cause."""

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._cause: str | None = None

    def report(self, cause: str | None) -> None:
        if cause is not None and cause != self._cause:
            self._cause = cause
            logger.warning("%s failed: %s", self._activity, cause)

    def clear(self) -> None:
        self._cause = None
