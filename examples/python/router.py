"""Follows Dynamo's workers, and tells callers where to send each request for a model.

    python examples/python/router.py WORKSPACE [PORT]
    curl 'http://127.0.0.1:8000/route?model=tiny-chat'

The bus must serve the topic `workers`. CONTRACTBUS_NATS is the URL of NATS, or of a gateway.
"""

import asyncio
import itertools
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from aiohttp import web

import contractbus
from contractbus.records import Truncated, Worker, WorkerEndpoint, WorkerModel, WorkerRecord


def identity(registration: WorkerEndpoint | WorkerModel) -> tuple[str, ...]:
    return registration.namespace, registration.component, registration.endpoint, registration.instance_id


def routes_of(worker: Worker) -> Iterator[tuple[str, WorkerEndpoint]]:
    """A worker can be ready before it has registered a model, or the endpoint that serves it."""
    endpoints = {identity(endpoint): endpoint for endpoint in worker.endpoints}
    for model in worker.models:
        name = model.card.get("display_name") if isinstance(model.card, dict) else None
        if isinstance(name, str) and identity(model) in endpoints:
            yield name, endpoints[identity(model)]


class Router:
    def __init__(self) -> None:
        self.routes: dict[str, dict[str, WorkerEndpoint]] = {}
        """By the worker's name, and then the model's."""
        self.turns: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
        self.is_synced = False

    async def follow(self, workspace: contractbus.Workspace) -> None:
        async with workspace.workers.watch() as watch:
            async for item in watch:
                match item:
                    case WorkerRecord(name=name, worker=worker):
                        self.routes[name] = dict(routes_of(worker))
                        print(f"{name} serves {sorted(self.routes[name])}", flush=True)
                    case contractbus.Gone(name=name) | Truncated(name=name):
                        self.routes.pop(name, None)
                        print(f"{name} is {'gone' if item.gone else 'too large to read'}", flush=True)
                    case contractbus.Synced():
                        self.is_synced = True
                        print("synced", flush=True)
                    case contractbus.Stale(reason=reason):
                        # The workers have probably outlived the outage, so their routes stay.
                        self.is_synced = False
                        print(f"stale: {reason}", flush=True)

    async def route(self, request: web.Request) -> web.Response:
        """Gives each worker of the model in turn."""
        model = request.query.get("model", "")
        workers = sorted(name for name, routes in self.routes.items() if model in routes)
        if not workers and self.is_synced:
            return web.json_response({"error": "no worker serves that model"}, status=404)
        if not workers:
            return web.json_response({"error": "the workers are not known just now"}, status=503)
        name = workers[next(self.turns[model]) % len(workers)]
        return web.json_response({"worker": name, **self.routes[name][model].model_dump(exclude_unset=True)})


async def main(workspace: str, port: str = "8000") -> None:
    router, app = Router(), web.Application()
    app.router.add_get("/route", router.route)
    server = web.AppRunner(app)
    await server.setup()
    try:
        await web.TCPSite(server, "127.0.0.1", int(port)).start()
        print(f"listening on port {server.addresses[0][1]}", flush=True)
        async with contractbus.connect(os.environ["CONTRACTBUS_NATS"]) as bus:
            await router.follow(bus.workspace(workspace))
    finally:
        await server.cleanup()


if __name__ == "__main__":
    if len(sys.argv) not in {2, 3}:
        sys.exit("usage: router.py WORKSPACE [PORT]")
    with suppress(KeyboardInterrupt):
        asyncio.run(main(*sys.argv[1:]))
