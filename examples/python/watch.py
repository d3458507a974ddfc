import asyncio
import json
import os
import sys

import nats


async def watch(subject, inbox_prefix="_INBOX"):
    bus = await nats.connect(os.environ["CONTRACTBUS_NATS"], inbox_prefix=inbox_prefix, max_reconnect_attempts=-1)
    cursor, held, incoming = None, {}, {}  # A replay fills a new map, which replaces the held one at `synced`.
    while True:
        try:
            page = json.loads((await bus.request(subject, json.dumps({"cursor": cursor}).encode(), timeout=7)).data)
        except nats.errors.Error as error:  # A timeout, or no responders.
            page = {"error": str(error)}
        if "error" in page:
            print("stale", page["error"], flush=True)
            await asyncio.sleep(1)
            continue
        cursor, incoming = page["cursor"], ({} if page["reset"] else incoming)
        for change in page["changes"]:
            incoming[change["key"]] = change
            if change["gone"]:
                del incoming[change["key"]]
        held = incoming if page["state"] == "synced" else held
        print(page["state"], page.get("reason", ""), *map("{name}@{version}".format_map, held.values()), flush=True)


asyncio.run(watch(*sys.argv[1:]))
