import asyncio
from datetime import timedelta

import pytest
from scripted import event, soon

import contractbus


async def test_workspaces_take_turns(gateway, events):
    seen = []
    async with events.observe(lambda change: seen.append(change.name), concurrency=1) as subscription:
        (await gateway.next()).page(event("a1"), event("a2"), event("a3"), event("b1", workspace="eu/b"), reset=True)
        await soon(subscription.synced())
    assert seen == ["a1", "b1", "a2", "a3"]


async def test_each_attempt_has_its_own_copy(gateway, events):
    names = asyncio.Queue()

    async def spoil(change):
        names.put_nowait(change.event.metadata.name)
        change.event.metadata.name = "spoilt"
        return contractbus.Requeue(timedelta(0))

    async with events.observe(spoil):
        (await gateway.next()).page(event("a"), reset=True)
        assert [await soon(names.get()), await soon(names.get())] == ["a", "a"]


async def test_failures_are_logged_and_a_stray_cancellation_is_one(gateway, events, caplog):
    async def fail(change):
        raise asyncio.CancelledError if change.name == "a" else KeyError("missing")

    async with events.observe(fail, on_status=lambda status: 1 / 0) as subscription:
        (await gateway.next()).page(event("a"), event("b"), reset=True)
        await soon(subscription.synced())
    for text in "failed on 'a'", "ended with CancelledError", "KeyError: 'missing'", "on_status raised":
        assert text in caplog.text


async def test_cancelling_its_task_waits_for_the_attempts(gateway, events):
    started, ended = asyncio.Event(), []

    async def hang(change):
        try:
            started.set()
            await asyncio.Future()
        finally:
            await asyncio.sleep(0)
            ended.append(change.name)

    async with asyncio.TaskGroup() as tasks:
        observing = tasks.create_task(events.observe(hang))
        (await gateway.next()).page(event("a"), reset=True)
        await soon(started.wait())
        observing.cancel()
    assert ended == ["a"]


async def test_an_observer_may_close_its_bus(gateway, bus, events):
    observing = asyncio.create_task(events.observe(lambda change: bus.close()))
    (await gateway.next()).page(event("a"), reset=True)
    await soon(observing)


async def test_a_refused_filter_interrupts_the_block(gateway, events):
    async def observe():
        async with events.observe(print, labels="in in"):
            await asyncio.Future()

    observing = asyncio.create_task(observe())
    (await gateway.next()).refuse(400, "invalid")
    with pytest.raises(contractbus.UsageError, match="refused as invalid"):
        await soon(observing)


async def test_the_blocks_own_error_is_raised_as_it_is(events):
    with pytest.raises(TimeoutError, match="mine"):
        async with events.observe(print):
            raise TimeoutError("mine")


async def test_a_member_reports_each_outcome(gateway, events):
    def work(change):
        assert change.model_extra == {}
        if change.name == "failed":
            raise contractbus.TerminalError("x" * 300)
        if change.name == "wrapped":
            raise ExceptionGroup("tasks", [contractbus.TerminalError()])
        return contractbus.Requeue(1.5) if change.name == "later" else None

    async with events.observe(work, group="g", concurrency=4):
        (await gateway.next()).page(*(event(name, ackId=name) for name in ("done", "later", "failed", "wrapped")))
        report = await gateway.next(lambda request: len(request.body["finished"]) == 4)
    done, later, failed, wrapped = report.body["finished"]
    assert wrapped["terminal"]
    assert (done, later) == ({"ackId": "done"}, {"ackId": "later", "requeueAfterMs": 1500})
    assert failed == {"ackId": "failed", "error": "TerminalError: " + "x" * 185, "terminal": True}


async def test_an_exception_that_is_falsy_is_a_failure(gateway, events, caplog):
    class ProblemsError(Exception):
        def __len__(self):
            return 0

    def work(change):
        raise ProblemsError("none listed")

    async with events.observe(work, group="g"):
        (await gateway.next()).page(event("a", ackId="1"))
        report = await gateway.next(lambda request: request.body["finished"])
    assert report.body["finished"] == [{"ackId": "1", "error": "ProblemsError: none listed", "terminal": False}]
    assert "failed on 'a'" in caplog.text


async def test_an_attempt_that_outlives_the_lease_is_cancelled_and_does_not_count(gateway, events):
    cancelled = asyncio.Event()

    async def stubborn(change):
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            cancelled.set()

    async with events.observe(stubborn, group="g", member_timeout=2):
        (await gateway.next()).page(event("a", ackId="1"))
        assert (await gateway.next()).body["holding"] == ["1"]
        await soon(cancelled.wait())
    last = await gateway.next(lambda request: request.body.get("leaving"))
    assert (last.body["holding"], last.body["finished"]) == ([], [])


async def test_a_member_drops_a_reply_that_a_later_one_has_overtaken(gateway, events):
    seen, release = asyncio.Queue(), asyncio.Event()

    async def work(change):
        seen.put_nowait(change.name)
        await release.wait()

    async with events.observe(work, group="g"):
        (await gateway.next()).page(event("first", ackId="1"))
        earlier = await gateway.next()
        release.set()
        later = await gateway.next(lambda request: request.body["finished"])
        assert later.body["sequence"] > earlier.body["sequence"]
        later.page()
        latest = await gateway.next()
        earlier.page(event("late", ackId="2"))
        latest.page(event("last", ackId="3"))
        assert [await soon(seen.get()), await soon(seen.get())] == ["first", "last"]


async def test_a_busy_source_does_not_shut_another_out(gateway, bus):
    seen = asyncio.Event()

    async def work(change):
        if change.workspace == "quiet/a":
            seen.set()
        await asyncio.sleep(0.1)

    async def lead():
        while True:
            request = await gateway.next(lambda request: not request.response.done())
            if request.path.startswith("/v1/sources?"):
                request.reply({"items": ["busy", "quiet"]})
            elif request.body["concurrency"] > len(request.body["holding"]):
                ack_id, source = str(request.body["sequence"]), request.path.split("/")[3]
                request.page(event(f"e{ack_id}", workspace=f"{source}/a", ackId=ack_id))

    async with asyncio.TaskGroup() as tasks, bus.workspaces("**").events.observe(work, group="g", concurrency=1):
        leading = tasks.create_task(lead())
        await soon(seen.wait())
        leading.cancel()
