import os
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Self, overload

from pydantic import PydanticUserError

from contractbus._async import AwaitOrEnter
from contractbus._decoding import decoder_of
from contractbus._delivery import Connection
from contractbus._errors import StaleError, UsageError
from contractbus._events import Events
from contractbus._feeds.questions import ask_topics
from contractbus._names import Glob, checked, checked_workspace
from contractbus._selector import Selector
from contractbus._topic import BUILT_IN_TOPICS, Topic, list_records
from contractbus._transport.opening import open_transport
from contractbus._transport.options import Options, Token
from contractbus._transport.tls import TLS
from contractbus.records import (
    CacheBackendRecord,
    CacheIndexRecord,
    CacheTenantRecord,
    ContractRecord,
    DeclaredRecord,
    EventRecord,
    JoinedT,
    KubernetesObject,
    MooncakeRecord,
    ObjectT,
    Record,
    TopicInfo,
    Truncated,
    VllmRecord,
    WorkerRecord,
)

_RECORDS = {
    "events": EventRecord,
    "contracts": ContractRecord,
    "workers": WorkerRecord | Truncated,
    "engines": VllmRecord | MooncakeRecord | Truncated,
    "cache": CacheIndexRecord | CacheBackendRecord | CacheTenantRecord,
}


class _Topics:
    def __init__(self, connection: Connection, scope: str | Glob) -> None:
        self._connection = connection
        self._scope = scope

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {str(self._scope)!r}>"

    @property
    def events(self) -> Topic[EventRecord]:
        """Each ContractEvent, with the contract that it names."""
        return Topic(self._connection, self._selector("events"))

    @property
    def contracts(self) -> Topic[ContractRecord]:
        """Each ComputeContract."""
        return Topic(self._connection, self._selector("contracts"))

    @property
    def workers(self) -> Topic[WorkerRecord | Truncated]:
        """Each of Dynamo's workers that is ready."""
        return Topic(self._connection, self._selector("workers"))

    @property
    def engines(self) -> Topic[VllmRecord | MooncakeRecord | Truncated]:
        """Each vLLM pod, and the Mooncake master."""
        return Topic(self._connection, self._selector("engines"))

    @property
    def cache(self) -> Topic[CacheIndexRecord | CacheBackendRecord | CacheTenantRecord]:
        """The objects of inference-cache."""
        return Topic(self._connection, self._selector("cache"))

    @overload
    def topic(self, name: str) -> Topic[DeclaredRecord | Truncated]: ...

    @overload
    def topic(self, name: str, object: type[ObjectT]) -> Topic[DeclaredRecord[ObjectT] | Truncated]: ...

    @overload
    def topic(
        self, name: str, object: type[ObjectT], joined: type[JoinedT]
    ) -> Topic[DeclaredRecord[ObjectT, JoinedT] | Truncated]: ...

    def topic(self, name: str, object: Any = None, joined: Any = None) -> Topic[Any]:
        """A declared topic. Each record's `object` and `joined` are checked against the types that are given.

        Those may be anything that pydantic can validate: a model, a dataclass, a `TypedDict` or a `dict`.
        """
        rule = "up to 63 lower-case letters, digits and hyphens, with a letter first"
        checked("a topic's name", name, r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", rule)
        if name in BUILT_IN_TOPICS:
            raise UsageError(f"{name} is a built-in topic: use the attribute .{name}")
        return Topic(self._connection, self._selector(name, object, joined))

    async def topics(self) -> list[TopicInfo]:
        """The topics that the bus serves, by name. Raises a `StaleError` if a leader does not answer."""
        self._connection.check_open()
        return await ask_topics(self._connection.transport, self._scope)

    def _selector(self, topic: str, main: Any = None, joined: Any = None) -> Selector:
        if topic in _RECORDS:
            return Selector(self._scope, topic, decoder_of(_RECORDS[topic], is_built_in=True))
        generic: Any = DeclaredRecord
        try:
            records = generic[main or KubernetesObject, joined] if joined else generic[main or KubernetesObject]
            return Selector(self._scope, topic, decoder_of(records | Truncated, is_built_in=False))
        except PydanticUserError as error:
            raise UsageError(f"pydantic cannot validate the types that are given for {topic}: {error}") from error


class Workspace(_Topics):
    """The topics of one workspace."""

    @property
    def name(self) -> str:
        return str(self._scope)

    @property
    def events(self) -> Events:
        """Each ContractEvent, with the contract that it names. These can be written too."""
        return Events(self._connection, self._selector("events"))


class Workspaces(_Topics):
    """The topics of every workspace that matches a glob. Each source is `Synced` or `Stale` by itself."""

    async def names(self, *, timeout: float | None = 30) -> list[str]:
        """The matching workspaces that hold a record, sorted. It fails as `Topic.list` does."""
        names: set[str] = set()
        for topic in await self.topics():
            selector = replace(self._selector(topic.name), filters={"onePerWorkspace": True})
            try:
                records: list[Record] = await list_records(self._connection, selector, timeout)
                names.update(record.workspace for record in records)
            except StaleError as error:
                if error.reason != "not-served":
                    raise
        return sorted(names)


class Bus:
    """A connection to a bus, from `connect`. It belongs to one event loop."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def workspace(self, name: str) -> Workspace:
        """One workspace, such as `eu-1/team-a`."""
        return Workspace(self._connection, checked_workspace(name))

    def workspaces(self, glob: str) -> Workspaces:
        """In a glob, `*` stops at `:` and `/`, and `**` does not. Over NATS, this needs an operator's credential."""
        return Workspaces(self._connection, Glob(checked_workspace(glob)))

    async def close(self) -> None:
        """Closes every subscription too, and gives the writes under way a second to end. No task is left."""
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def connect(
    servers: str | Sequence[str] = "nats://127.0.0.1:4222",
    *,
    bus: str | None = None,
    creds: str | os.PathLike[str] | None = None,
    nkey: str | os.PathLike[str] | None = None,
    token: Token | None = None,
    user: str | None = None,
    password: str | None = None,
    tls: bool | TLS | ssl.SSLContext = False,
    tls_first: bool = False,
    js_domain: str | None = None,
    inbox_prefix: str | None = None,
    group_key: str | None = None,
) -> AwaitOrEnter[Bus, Bus]:
    """Connects to a bus, over NATS or through its gateway. Use it with `async with`, or `await` it and `close` the bus.

    It raises a `ConnectError` if no server can be reached at first. After that it reconnects without limit, and
    subscriptions are `Stale` meanwhile. Files are read again for each attempt, so a renewed one needs no restart.

    Args:
        servers: URLs, in a list or separated by commas: `nats://`, `tls://`, `ws://` or `wss://` for NATS, and
            `http://` or `https://` for gateways. A gateway takes only `token`, `tls` and `group_key`.
        bus: The bus's name, if `serve` was given `--bus`.
        creds: The path of a credentials file, or of a JWT alone if that is a bearer JWT or `nkey` is its seed.
        nkey: A user's seed, or the path of a file that holds one.
        token: The token, or a function, async or not, that gives it. That is called before each request to a gateway,
            and before each attempt to connect to NATS.
        user: The user to log in as. A NATS URL may hold this and the password, or a token.
        password: The user's password.
        tls: `True` requires TLS, and so do the files of a `TLS`, or a context of your own.
        tls_first: Starts with the TLS handshake, for a NATS server with `handshake_first`.
        js_domain: The JetStream domain of the bus, behind a leaf node. Only a glob needs it.
        inbox_prefix: Where replies arrive, as printed with a tenant's permissions.
        group_key: A tenant's secret, which is part of its groups' identity.
    """
    options = Options(servers, bus, creds, nkey, token, user, password, tls, tls_first, js_domain, inbox_prefix)
    if not isinstance(group_key, str | None):
        raise UsageError("group_key must be text")

    async def connect() -> Bus:
        return Bus(Connection(await open_transport(options), group_key or None))

    @asynccontextmanager
    async def connected() -> AsyncIterator[Bus]:
        async with await connect() as opened:
            yield opened

    return AwaitOrEnter(connect(), connected())
