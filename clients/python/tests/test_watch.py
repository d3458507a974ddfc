import asyncio
from dataclasses import dataclass

import pytest
from scripted import event, gone, soon, story, until_synced

import contractbus
from contractbus._watch import MOST_UNREAD
from contractbus.records import Truncated


async def test_a_reset_gives_only_the_difference(gateway, events):
    async with events.watch() as watch:
        (await gateway.next()).page(event("same"), event("changed"), event("deleted"), reset=True)
        await until_synced(watch)
        (await gateway.next()).page(event("same"), gone("unknown"), reset=True, state="replaying")
        (await gateway.next()).page(event("changed", "2"))
        changes = await until_synced(watch)
    assert story(changes) == ["+changed", "-deleted"]
    assert (changes[1].uid, changes[1].contract_name, changes[1].unmatched) == ("deleted-uid", "render", False)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([], (None, False)),
        ([event("e")], (None, True)),
        ([event("e", contractName="other")], ("other", False)),
        ([event("e", contractName="No name")], ("", False)),
        ([event("e", uid="another")], (None, False)),
    ],
)
async def test_a_record_that_a_filtered_replay_lacks_is_looked_up(gateway, events, found, expected):
    async with events.watch(contract="render", labels="tier=gold") as watch:
        (await gateway.next()).page(event("e"), reset=True)
        await until_synced(watch)
        (await gateway.next()).page(reset=True)
        lookup = await gateway.next()
        assert (lookup.body["name"], lookup.body.get("labels")) == ("e", None)
        lookup.page(*found, reset=True)
        change = await soon(anext(watch))
    assert (change.moved_to, change.unmatched) == expected


async def test_a_slow_reader_skips_to_the_latest_state_and_hears_nothing_of_a_brief_record(gateway, events):
    async with events.watch() as watch:
        (await gateway.next()).page(event("a"), event("brief"), reset=True)
        (await gateway.next()).page(event("a", "2"), gone("brief"))
        await gateway.next()
        assert [(change.name, change.digest) for change in await until_synced(watch)] == [("a", "2")]


async def test_it_asks_for_a_change_that_did_not_fit_and_with_no_wait_after_a_failure(gateway, events):
    async with events.watch() as watch:
        (await gateway.next()).page(reset=True, state="replaying", nextBytes=900_000)
        request = await gateway.next()
        assert request.body["maxBytes"] == 900_000
        request.page(event("large"), cursor="last")
        await until_synced(watch)

        request = await gateway.next()
        assert request.body["waitMs"] > 0
        request.refuse(504, "unavailable", reason="unanswered")
        assert await soon(anext(watch)) == contractbus.Stale("unanswered")
        request = await gateway.next()
        assert (request.body["cursor"], request.body["waitMs"]) == ("last", 0)


async def test_a_replay_that_an_outage_interrupted_is_synced_only_after_one_more_page(gateway, events):
    listing = asyncio.create_task(events.list())
    (await gateway.next()).page(event("a"), reset=True, state="replaying")
    (await gateway.next()).hang_up()
    (await gateway.next()).page(event("b"))
    (await gateway.next()).page(gone("a"))
    assert story(await soon(listing)) == ["+b"]


async def test_a_replay_waits_for_its_reader(gateway, bus, events):
    async with events.watch() as watch:
        (await gateway.next()).page(*(event(f"e{n}") for n in range(MOST_UNREAD)), reset=True, state="replaying")
        (await gateway.next()).page(state="replaying")
        for _ in range(3):
            round_trip = asyncio.create_task(bus.workspace("eu/b").topics())
            request = await gateway.next()
            assert request.path == "/v1/topics/eu%2Fb"
            request.reply({"topics": []})
            await round_trip
        await anext(watch)
        (await gateway.next()).page()
        assert len(await until_synced(watch)) == MOST_UNREAD - 1


async def test_a_declared_topic_has_the_callers_type_and_goes_on_after_a_record_that_does_not_fit(gateway, bus):
    @dataclass
    class Scaled:
        replicas: int

    def declared(name, **fields):
        return {**gone(name), "gone": False, "joined": {}, **fields}

    async with bus.workspace("eu/a").topic("scaled", Scaled).watch() as watch:
        misfit, fit = declared("misfit", object={"replicas": "s3cret"}), declared("fit", object={"replicas": 2})
        (await gateway.next()).page(misfit, fit, declared("large", truncated=True, object={}), reset=True)
        with pytest.raises(contractbus.RecordError, match=r"'misfit'.*object\.replicas") as raised:
            await soon(anext(watch))
        typed, large = await until_synced(watch)
    assert "s3cret" not in f"{raised.value} {raised.value.__cause__}"
    assert typed.object == Scaled(2)
    assert isinstance(large, Truncated)


async def test_a_timeout_loses_nothing_and_closing_the_bus_ends_the_iteration(gateway, bus, events):
    async with events.watch() as watch:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(watch), 0.001)
        (await gateway.next()).page(event("a"), reset=True)
        assert story(await until_synced(watch)) == ["+a"]
        await bus.close()
        assert [item async for item in watch] == []
    with pytest.raises(contractbus.ClosedError):
        await events.list()


async def test_a_loop_without_a_block_stops_reading_when_it_is_left(gateway, events):
    async def first():
        async for item in events.watch():
            return item
        return None

    reading = asyncio.create_task(first())
    request = await gateway.next()
    [feed] = [task for task in asyncio.all_tasks() if task.get_name().startswith("contractbus watch")]
    request.page(event("a"), reset=True)
    assert (await soon(reading)).name == "a"
    await soon(asyncio.wait([feed]))


async def test_a_reply_that_cannot_be_read_makes_it_stale(gateway, events):
    async with events.watch() as watch:
        (await gateway.next()).reply({"cursor": 7})
        assert "upgrade the client" in (await soon(anext(watch))).detail
