"""A gateway on loopback, whose replies a test writes one by one."""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web

import contractbus

PATIENCE_SECONDS = 30


def event(name, digest="1", workspace="eu/a", **fields):
    metadata = {"name": name, "uid": f"{name}-uid"}
    body = {"apiVersion": "v1", "kind": "ContractEvent", "metadata": metadata}
    identity = {"key": f"{workspace} {name}", "workspace": workspace, **metadata, "digest": digest}
    return {**identity, "gone": False, "contractName": "render", "event": body, "contract": None, **fields}


def gone(name):
    return {"key": f"eu/a {name}", "workspace": "eu/a", "name": name, "uid": f"{name}-uid", "gone": True}


async def soon(awaitable):
    async with asyncio.timeout(PATIENCE_SECONDS):
        return await awaitable


async def until_synced(watch):
    """Gives the changes before that."""
    changes = []
    while not isinstance(item := await soon(anext(watch)), contractbus.Synced):
        changes += [] if isinstance(item, contractbus.Stale) else [item]
    return changes


def story(changes):
    return [("-" if change.gone else "+") + change.name for change in changes]


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    response: asyncio.Future = field(default_factory=asyncio.Future)

    def reply(self, body, status=200, headers=None):
        self.response.set_result(web.json_response(body, status=status, headers=headers))

    def page(self, *changes, cursor="c", reset=False, state="synced", **more):
        head = json.dumps({"cursor": cursor, "reset": reset, "state": state, **more})[:-1] + ',"changes":['
        lines = [head, ",\n".join(map(json.dumps, changes)), "]}"]
        self.response.set_result(web.Response(text="\n".join(filter(None, lines))))

    def refuse(self, status, code, **more):
        self.reply({"error": {"code": code, "message": f"refused as {code}", **more}}, status)

    def hang_up(self):
        self.response.set_result(None)


class Gateway:
    async def __aenter__(self):
        self.requests = asyncio.Queue()
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def next(self, matches=lambda request: True):
        """Leaves the requests before it unanswered."""
        while not matches(request := await soon(self.requests.get())):
            pass
        return request

    async def _handle(self, incoming):
        if incoming.path == "/healthz":
            return web.Response()
        request = Request(incoming.raw_path, incoming.headers, json.loads(await incoming.read() or "{}"))
        if request.body.get("leaving"):
            request.page()
        self.requests.put_nowait(request)
        if (response := await asyncio.shield(request.response)) is None:
            incoming.transport.abort()
        return web.Response() if response is None else response
