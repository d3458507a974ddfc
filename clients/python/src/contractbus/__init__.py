"""The asyncio client of contractbus. Begin with `connect`. The types of records are in `contractbus.records`."""

from contractbus import records
from contractbus._bus import Bus, Workspace, Workspaces, connect
from contractbus._errors import (
    AlreadyExistsError,
    ClosedError,
    CommandError,
    ConnectError,
    ContractBusError,
    RecordError,
    StaleError,
    TerminalError,
    UsageError,
)
from contractbus._events import Events, Ref
from contractbus._generated import Gone
from contractbus._selector import Filters
from contractbus._status import Stale, Synced
from contractbus._subscription import Requeue, Subscription
from contractbus._topic import Topic
from contractbus._transport.tls import TLS
from contractbus._watch import Watch

__all__ = [
    "TLS",
    "AlreadyExistsError",
    "Bus",
    "ClosedError",
    "CommandError",
    "ConnectError",
    "ContractBusError",
    "Events",
    "Filters",
    "Gone",
    "RecordError",
    "Ref",
    "Requeue",
    "Stale",
    "StaleError",
    "Subscription",
    "Synced",
    "TerminalError",
    "Topic",
    "UsageError",
    "Watch",
    "Workspace",
    "Workspaces",
    "connect",
    "records",
]
