"""Times one replay, for the benchmark: replay.py SERVER WORKSPACE."""

import asyncio
import json
import sys
import time

import contractbus
from contractbus.records import EventRecord


async def main(server: str, workspace: str) -> None:
    async with contractbus.connect(server) as bus:
        records, started = 0, time.perf_counter()
        async with bus.workspace(workspace).events.watch() as watch:
            async for item in watch:
                if isinstance(item, contractbus.Synced):
                    break
                records += isinstance(item, EventRecord)
            print(json.dumps({"records": records, "seconds": time.perf_counter() - started}))


asyncio.run(main(*sys.argv[1:]))
