import asyncio

import pytest
from scripted import Gateway

import contractbus


@pytest.fixture
async def gateway():
    async with Gateway() as started:
        yield started


@pytest.fixture
async def bus(gateway):
    """The test fails if the bus leaves a task behind."""
    async with contractbus.connect(gateway.url) as connected:
        yield connected
    assert [task for task in asyncio.all_tasks() if "src/contractbus" in repr(task)] == []


@pytest.fixture
def events(bus):
    return bus.workspace("eu/a").events
