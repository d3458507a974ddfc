"""The requests that a leader answers at once, with one JSON object."""

from collections.abc import Iterable

from pydantic import Field

from contractbus._async import gather
from contractbus._decoding import Reply, ReplyT, read_reply
from contractbus._errors import StaleError
from contractbus._feeds.failures import FAILURES, staleness_after
from contractbus._generated import TopicInfo
from contractbus._names import Glob
from contractbus._status import ADVICE, Stale, StaleReason
from contractbus._transport.base import ANSWER_SECONDS, Route, Transport, encode

_WORKSPACES_IN_A_QUESTION = 200


class LeaderStatus(Reply):
    synced: bool
    reason: StaleReason = "starting"
    detail: str | None = None


class Scope(Reply):
    unserved: set[str] = Field(default_factory=set)
    stored: set[str] = Field(default_factory=set)
    """Those of the unserved whose records have not been forgotten."""


class _Topics(Reply):
    topics: list[TopicInfo]


async def _ask(transport: Transport, route: Route, kind: type[ReplyT], body: bytes = b"") -> ReplyT:
    return read_reply(kind, await transport.request(route, body, ANSWER_SECONDS))


async def ask_status(transport: Transport, route: Route) -> LeaderStatus | None:
    """None if no leader gives its status, for whatever reason."""
    try:
        return await _ask(transport, route, LeaderStatus)
    except FAILURES:
        return None


async def ask_scope(transport: Transport, route: Route, workspaces: Iterable[str]) -> Scope:
    """Asks a source's leader which of the workspaces it does not serve."""
    scope, names = Scope(), sorted(set(workspaces))
    for start in range(0, len(names), _WORKSPACES_IN_A_QUESTION):
        part = await _ask(transport, route, Scope, encode({"workspaces": names[start:][:_WORKSPACES_IN_A_QUESTION]}))
        scope.unserved |= part.unserved
        scope.stored |= part.stored
    return scope


async def ask_topics(transport: Transport, scope: str | Glob) -> list[TopicInfo]:
    """Raises a StaleError unless the leader of each source answers."""
    stale = Stale("unanswered")
    try:
        sources = await transport.sources(scope) if isinstance(scope, Glob) else [None]
        if replies := await gather(_ask(transport, Route("topics", scope, source), _Topics) for source in sources):
            return _merged(topic for reply in replies for topic in reply.topics)
    except FAILURES as error:
        stale = staleness_after(error, transport)
    raise StaleError(f"cannot list the topics ({stale.reason}): {stale.detail or ADVICE[stale.reason]}", stale.reason)


def _merged(topics: Iterable[TopicInfo]) -> list[TopicInfo]:
    """A topic is as its least healthy source has it, among those that serve it."""
    ranks = {"not-served": 0, "synced": 1}
    merged = {topic.name: topic for topic in sorted(topics, key=lambda topic: ranks.get(topic.state, 2))}
    return [merged[name] for name in sorted(merged)]
