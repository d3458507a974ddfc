from typing import Literal

from contractbus._generated import ContractEvent
from contractbus._status import StaleReason

ErrorCode = Literal[
    "already-exists", "not-found", "conflict", "invalid", "forbidden", "unavailable", "too-large", "rate-limited"
]


class ContractBusError(Exception):
    """The base of this package's errors. No message holds a secret."""

    def __str__(self) -> str:
        # The other arguments are there so that the error can be copied and pickled.
        return str(self.args[0]) if self.args else ""


class UsageError(ContractBusError, ValueError):
    """An argument or a file is wrong. Trying again cannot help."""


class ConnectError(ContractBusError, ConnectionError):
    """NATS or the gateway cannot be reached, or NATS refuses the login."""


class ClosedError(ContractBusError):
    """The bus or the subscription closed first."""


class TerminalError(ContractBusError):
    """An observer raises this to say that this state of the record is not worth another attempt."""


class RecordError(ContractBusError):
    """A record does not fit its topic's type. The cause is pydantic's `ValidationError`."""


class StaleError(ContractBusError):
    """The current state is unknown, which is never the same as empty."""

    def __init__(self, message: str, reason: StaleReason) -> None:
        super().__init__(message, reason)
        self.reason = reason


class CommandError(ContractBusError):
    """A write failed. If the code is `unavailable` it may have been applied all the same, and with any other not."""

    def __init__(self, message: str, code: ErrorCode) -> None:
        super().__init__(message, code)
        self.code = code


class AlreadyExistsError(CommandError):
    """`create` found the name taken by `event`. A caller that may not read the event gets a plain `CommandError`."""

    def __init__(self, message: str, event: ContractEvent) -> None:
        super().__init__(message, "already-exists")
        self.args = (message, event)
        self.event = event
