"""Follows a workspace's events with nats-py, by the steps of docs/stream.md."""

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from nats.aio.client import Client
from nats.errors import Error as NatsError
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, DeliverPolicy

STREAM = "CONTRACTBUS"
BATCH = 50
POLL_SECONDS = 2

Json = dict[str, Any]


def encode_token(text: str) -> str:
    """Not urllib's quote, which never escapes "." or "~"."""
    return re.sub(rb"[^A-Za-z0-9_:/-]", lambda byte: b"%%%02X" % byte[0][0], text.encode()).decode()


class Stale(Exception):
    """What is held may be out of date."""


class Leader(NamedTuple):
    epoch: str
    term: str
    sequence: int
    last: int


class Reader:
    """Reads a consumer, and raises Stale if a message was lost or is not the leader's."""

    def __init__(self, consumer: JetStreamContext.PullSubscription, leader: Leader) -> None:
        self._consumer = consumer
        self._leader = leader
        self._received = 0
        self.reached = 0

    async def pending(self) -> int:
        info = await self._consumer.consumer_info()
        if info.delivered is None or info.delivered.consumer_seq != self._received:
            raise Stale("a message was lost")
        return info.num_pending or 0

    async def pull(self, pending: int) -> list[Json]:
        try:
            deliveries = await self._consumer.fetch(max(1, min(pending, BATCH)), timeout=POLL_SECONDS)
        except TimeoutError:
            return []
        messages = []
        for delivery in deliveries:
            self._received += 1
            sequence = delivery.metadata.sequence
            if sequence.consumer != self._received:
                raise Stale("a message was lost")
            self.reached = sequence.stream
            message = _parse(delivery.data)
            if sequence.stream > self._leader.sequence and message.get("term") != self._leader.term:
                raise Stale("another writer wrote")
            if message and "movedTo" not in message["data"]:
                messages.append(message)
        return messages


class Events:
    """The events of one workspace."""

    def __init__(self, nats: Client, workspace: str) -> None:
        self._nats = nats
        self._token = encode_token(workspace)
        self._filter = f"contractbus.state.{self._token}.events.>"

    async def command(self, verb: str, body: Json) -> Json:
        """Returns the reply, which holds an "error" if the bus refused."""
        subject = f"contractbus.api.{self._token}.events.{verb}"
        reply = await self._nats.request(subject, json.dumps(body).encode(), timeout=12)
        return dict(json.loads(reply.data))

    async def watch(self) -> AsyncIterator[Json]:
        """Yields a "change" for each event, "synced", and then each change; "stale" until the next "synced"."""
        held: dict[str, Json] = {}
        reason = None
        while not self._nats.is_closed:
            try:
                async for item in self._follow(held):
                    reason = None
                    yield item
            except (TimeoutError, Stale, NatsError) as error:
                if str(error) != reason:
                    reason = str(error)
                    yield {"type": "stale", "reason": reason}
            await asyncio.sleep(0.5)

    async def _follow(self, held: dict[str, Json]) -> AsyncIterator[Json]:
        leader = await self._ask_status()
        consumer = await self._new_consumer()
        try:
            reader = Reader(consumer, leader)
            replay = {}
            while pending := await reader.pending():
                replay.update({message["data"]["name"]: message for message in await reader.pull(pending)})
            if reader.reached < leader.last:
                raise Stale("the replica is behind")
            await self._confirm(leader)
            missed = [_gone(message) for name, message in held.items() if name not in replay]
            for change in _apply(held, [*replay.values(), *missed]):
                yield change
            yield {"type": "synced"}

            while True:
                confirm_at = time.monotonic() + POLL_SECONDS
                while time.monotonic() < confirm_at:
                    for change in _apply(held, await reader.pull(await reader.pending())):
                        yield change
                await self._confirm(leader)
        finally:
            await consumer.unsubscribe()

    async def _new_consumer(self) -> JetStreamContext.PullSubscription:
        jetstream = self._nats.jetstream()
        info = await jetstream.add_consumer(
            STREAM,
            name=secrets.token_hex(16),
            filter_subject=self._filter,
            deliver_policy=DeliverPolicy.ALL,
            ack_policy=AckPolicy.NONE,
            mem_storage=True,
            num_replicas=1,
            inactive_threshold=30,
        )
        return await jetstream.pull_subscribe_bind(info.name, STREAM)

    async def _ask_status(self) -> Leader:
        subject = f"contractbus.status.{self._token}.events"
        try:
            reply = await self._nats.request(subject, timeout=POLL_SECONDS, headers={"Contractbus-Filter": self._filter})
        except NatsError as error:
            raise Stale("unanswered") from error
        status, headers = json.loads(reply.data), reply.headers or {}
        if not status["synced"]:
            raise Stale(status["reason"])
        if "Contractbus-Last" not in headers:
            raise Stale("repairing")
        sequence, last = int(headers["Contractbus-Sequence"]), int(headers["Contractbus-Last"])
        return Leader(status["epoch"], headers["Contractbus-Term"], sequence, last)

    async def _confirm(self, leader: Leader) -> None:
        now = await self._ask_status()
        if (now.epoch, now.term) != (leader.epoch, leader.term):
            raise Stale("the leader or the stream changed")


def _parse(payload: bytes) -> Json:
    """Empty for anything that is not a record's message."""
    try:
        message: Json = json.loads(payload)
        return message if message["digest"] and message["data"]["name"] else {}
    except (ValueError, KeyError, TypeError):
        return {}


def _apply(held: dict[str, Json], messages: list[Json]) -> list[Json]:
    """Updates what is held, and returns a change for each message that is news."""
    changes = []
    for message in messages:
        data = message["data"]
        before = held.pop(data["name"], None)
        if not data["gone"]:
            held[data["name"]] = message
        if (before["digest"] if before else "gone") != message["digest"]:
            changes.append({"type": "change", "change": data})
    return changes


def _gone(message: Json) -> Json:
    identity = {field: message["data"][field] for field in ("workspace", "name", "uid", "contractName")}
    return {"digest": "gone", "data": {**identity, "gone": True}}
