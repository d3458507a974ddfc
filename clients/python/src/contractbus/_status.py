from dataclasses import dataclass
from typing import Literal

StaleReason = Literal["starting", "source-down", "forbidden", "not-installed", "repairing", "not-served", "unanswered"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Synced:
    """The subscriber has caught up. On a glob, each source has a status of its own."""

    source: str | None = None


@dataclass(frozen=True, slots=True)
class Stale:
    """What the subscriber holds may be out of date, which is not the same as gone. `Synced` follows once it is not."""

    reason: StaleReason
    detail: str | None = None
    """The cause and its remedy, for people to read."""
    source: str | None = None
    permanent: bool = False
    """Waiting cannot help, since the credential does not permit the reading."""


Status = Synced | Stale

ADVICE: dict[StaleReason, str] = {
    "starting": "the bus is still listing it",
    "source-down": "the bus cannot reach its API server, or is turned away; `contractbus status` gives the cause",
    "forbidden": "the API server refuses the bus; check the bus's RBAC",
    "not-installed": "its CRD is not installed on the cluster, or does not serve the version that the bus reads",
    "repairing": "it is being replayed after a gap",
    "not-served": "the bus does not serve it; check the workspace's name, --topics and --workspaces",
    "unanswered": "no bus answered; check that `contractbus serve` runs, the workspace's name, and --bus",
}
