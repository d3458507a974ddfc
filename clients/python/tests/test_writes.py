import asyncio
import math
import pickle

import pydantic
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from scripted import Gateway, event, soon

import contractbus
from contractbus import _traces
from contractbus.records import ContractEventSpec, ContractEventStatus, EventRecord, LocalRef, OwnerReference

WRITTEN = {"event": event("e")["event"]}
TRACEPARENT = f"00-{'a' * 32}-{'b' * 16}-01"


async def test_unknown_fields_survive_a_read_a_change_and_a_write(gateway, events):
    status = {"phase": "Pending", "own": {"none": None}, "observed_generation": "x", "submit": {"attempts": 1, "n": 2}}
    getting = asyncio.create_task(events.get("e"))
    (await gateway.next()).page(event("e", event={**WRITTEN["event"], "status": status}), reset=True)
    record = await soon(getting)
    record.event.status.submit.last_error = "refused"

    writing = asyncio.create_task(events.set_status(record, record.event.status, if_version="7"))
    request = await gateway.next()
    request.reply(WRITTEN)
    await writing
    status["submit"]["lastError"] = "refused"
    # A known field that is null counts as left out.
    assert request.body["status"].pop("observedGeneration", None) is None
    assert request.path == "/v1/api/eu%2Fa/events/set-status"
    assert request.body == {"name": "e", "uid": "e-uid", "ifVersion": "7", "status": status}


async def test_the_defaults_of_a_callers_model_are_written(gateway, events):
    class Step(pydantic.BaseModel):
        attempts: int = 0
        error: str | None = None

    class Received(ContractEventStatus):
        phase: str = "Received"
        steps: list[Step] = pydantic.Field(default_factory=list)

    status = Received(own=None, named={"first": Step()})
    status.steps.append(Step())
    writing = asyncio.create_task(events.set_status("e", status))
    request = await gateway.next()
    request.reply(WRITTEN)
    await writing
    step = {"attempts": 0}
    assert request.body["status"] == {"phase": "Received", "steps": [step], "own": None, "named": {"first": step}}


async def test_an_existing_event_comes_with_the_error(gateway, events):
    creating = asyncio.create_task(events.create("e", ContractEventSpec(contract_ref=LocalRef(name="render"))))
    request = await gateway.next()
    request.refuse(409, "already-exists", **WRITTEN)
    with pytest.raises(contractbus.AlreadyExistsError) as raised:
        await creating
    copy = pickle.loads(pickle.dumps(raised.value))
    assert request.body == {"name": "e", "spec": {"contractRef": {"name": "render"}}}
    assert (str(copy), copy.code, copy.event.metadata.uid) == ("refused as already-exists", "already-exists", "e-uid")


@pytest.mark.parametrize(
    "answer",
    [
        lambda request, other: request.hang_up(),
        lambda request, other: request.refuse(504, "unavailable", reason="unanswered"),
        lambda request, other: request.reply("Bad gateway", 502),
        lambda request, other: request.reply({}, 307, {"location": other.url + request.path}),
    ],
)
async def test_a_write_that_may_have_been_applied_is_not_sent_again(gateway, answer):
    async with Gateway() as other, contractbus.connect([gateway.url, other.url]) as bus:
        deleting = asyncio.create_task(bus.workspace("eu/a").events.delete("e"))
        answer(await gateway.next(), other)
        with pytest.raises(contractbus.CommandError, match="may have been applied") as raised:
            await soon(deleting)
        assert (raised.value.code, gateway.requests.empty(), other.requests.empty()) == ("unavailable", True, True)


async def test_a_write_that_no_leader_got_is_sent_again_with_a_new_token(gateway):
    tokens = iter(["first\n", "second\n"])

    async def token():
        return next(tokens)

    async with Gateway() as other, contractbus.connect(f"{gateway.url}, {other.url}", token=token) as bus:
        deleting = asyncio.create_task(bus.workspace("eu/a").events.delete("e"))
        first = await gateway.next()
        first.refuse(503, "unavailable", reason="unanswered")
        second = await other.next()
        second.reply({})
        await soon(deleting)
    assert [request.headers["authorization"] for request in (first, second)] == ["Bearer first", "Bearer second"]


async def test_what_cannot_be_right_is_not_sent(gateway, events):
    pod = OwnerReference(api_version="v1", kind="Pod", name="p", uid="u")
    elsewhere = EventRecord.model_validate(event("e", workspace="eu/b"))
    for write, error, text in [
        (events.delete(elsewhere), contractbus.UsageError, "a record of 'eu/b'"),
        (events.delete({"name": "e"}), contractbus.UsageError, "not dict"),
        (events.set_owner("e", pod), contractbus.UsageError, "not a Pod"),
        (events.set_owner("e", elsewhere), contractbus.UsageError, "not EventRecord"),
        (events.create("e", {}, owner=""), contractbus.UsageError, "not str"),
        (events.create("e", {"n": math.nan}), contractbus.CommandError, "as JSON"),
        (events.create("e", {"n": object()}), contractbus.CommandError, "as JSON"),
        (events.create("e", {"key": "k" * 2**18}), contractbus.CommandError, "the limit"),
    ]:
        with pytest.raises(error, match=text):
            await soon(write)
    assert gateway.requests.empty()


async def traceparent_of_observers_write(gateway, events, **fields):
    async with events.observe(events.delete) as subscription:
        (await gateway.next()).page(event("e", **fields), reset=True)
        request = await gateway.next(lambda request: "/api/" in request.path)
        request.reply({})
        await soon(subscription.synced())
    return request.headers.get("traceparent")


async def test_without_an_sdk_a_changes_context_is_passed_on(gateway, events):
    assert await traceparent_of_observers_write(gateway, events, traceparent=TRACEPARENT) == TRACEPARENT


@pytest.mark.parametrize("traceparent", [None, "00-invalid"])
async def test_an_untraced_change_does_not_take_the_subscribers_span(gateway, events, traceparent):
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=False))):
        assert await traceparent_of_observers_write(gateway, events, traceparent=traceparent) is None


async def test_with_an_sdk_an_attempt_has_a_span_that_links_to_the_change(gateway, events, monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(_traces, "_tracer", provider.get_tracer("contractbus"))
    stamped = await traceparent_of_observers_write(gateway, events, traceparent=TRACEPARENT)
    [span] = exporter.get_finished_spans()
    assert (span.name, span.parent.span_id, span.links[0].context) == ("process events", int("b" * 16, 16), span.parent)
    assert stamped == f"00-{'a' * 32}-{span.context.span_id:016x}-01"
