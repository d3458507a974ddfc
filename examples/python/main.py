"""Prints a JSON line for each change and status. Given EVENT, it creates that event once it is synced."""

import argparse
import asyncio
import contextlib
import json
import os

import nats

from contractbus import Events


async def main(workspace: str, event: str | None) -> None:
    async with await nats.connect(
        os.environ.get("CONTRACTBUS_NATS", "nats://127.0.0.1:4222"),
        user=os.environ.get("CONTRACTBUS_USER"),
        password=os.environ.get("CONTRACTBUS_PASSWORD"),
        inbox_prefix=os.environ.get("CONTRACTBUS_INBOX_PREFIX", "_INBOX"),
        max_reconnect_attempts=-1,
    ) as connection:
        events = Events(connection, workspace)
        async for item in events.watch():
            print(json.dumps(item), flush=True)
            if event and item["type"] == "synced":
                reply = await events.command("create", {"name": event, "spec": {"nsid": "com.example.hello"}})
                print(json.dumps({"type": "reply", "reply": reply}), flush=True)
                event = None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", metavar="WORKSPACE")
    parser.add_argument("event", metavar="EVENT", nargs="?")
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main(**vars(parser.parse_args())))
