import asyncio
import json
import os
import sys

import nats


async def work(subject, group, handle, inbox_prefix="_INBOX"):
    bus = await nats.connect(os.environ["CONTRACTBUS_NATS"], inbox_prefix=inbox_prefix, max_reconnect_attempts=-1)
    request = {"group": group, "groupKey": os.environ.get("CONTRACTBUS_GROUP_KEY"), "member": f"python-{os.getpid()}"}
    while True:
        deadline = asyncio.get_running_loop().time() + 25  # The record is ours for 30 s from now, at the least.
        try:
            body = json.dumps({**request, "timeoutMs": 30_000}).encode()
            reply = json.loads((await bus.request(subject, body, timeout=7)).data)
        except nats.errors.Error as error:  # A timeout, or no responders.
            reply = {"error": str(error)}
        if "error" in reply:
            print("stale", reply["error"], flush=True)
            await asyncio.sleep(1)
            continue
        request.update(cursor=reply["cursor"], finished=[])
        for change in reply["changes"]:
            try:
                async with asyncio.timeout_at(deadline):
                    await handle(change)
                request["finished"].append({"ackId": change["ackId"]})
            except Exception as error:
                request["finished"].append({"ackId": change["ackId"], "error": repr(error)})


async def bill(change):
    print("close" if change["gone"] else "bill", change["name"], flush=True)
    if not change["gone"] and "tag" not in change["event"]["spec"]:
        raise ValueError("the event has no tag")


asyncio.run(work(sys.argv[1], sys.argv[2], bill, *sys.argv[3:]))
