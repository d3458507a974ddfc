"""The driver of the conformance suite, as test/conformance/README.md describes it."""

import asyncio
import itertools
import json
import sys
from contextlib import suppress

from opentelemetry import trace
from pydantic.alias_generators import to_snake

import contractbus
from contractbus.records import ContractEventSpec, ContractEventStatus

KINDS = {
    contractbus.UsageError: "usage",
    contractbus.ConnectError: "connection",
    contractbus.StaleError: "stale",
    contractbus.CommandError: "command",
    contractbus.ClosedError: "closed",
}
FAILURES = {"error": RuntimeError, "terminal": contractbus.TerminalError, "crash": AssertionError}


def emit(**line):
    print(json.dumps(line, default=lambda model: model.model_dump(exclude_unset=True)), flush=True)


def keywords(call, *names):
    """Times become seconds."""
    given = {name: call[name] for name in names if name in call}
    return {to_snake(name).removesuffix("_ms"): v / 1000 if name.endswith("Ms") else v for name, v in given.items()}


def filters(call):
    return keywords(call, "contract", "labels", "fields", "shard")


def item_of(item):
    match item:
        case contractbus.Synced():
            shown = {"type": "synced", "source": item.source}
        case contractbus.Stale():
            shown = {"type": "stale", "reason": item.reason, "source": item.source}
        case _:
            shown = {"type": "change", "change": item}
    return {name: value for name, value in shown.items() if value is not None}


class Driver:
    def __init__(self):
        self.bus = None
        self.calls = {}
        self.attempts = {}
        self.numbers = itertools.count(1)

    def topic(self, call):
        scope = (
            self.bus.workspaces(call["workspaces"]) if "workspaces" in call else self.bus.workspace(call["workspace"])
        )
        return getattr(scope, call["topic"], None) or scope.topic(call["topic"], dict, dict)

    async def connect(self, call):
        options = keywords(call["options"], *call["options"])
        if isinstance(tls := options.get("tls"), dict):
            options["tls"] = contractbus.TLS(**keywords(tls, *tls))
        self.bus = await contractbus.connect(**options)

    async def list(self, call):
        return await self.topic(call).list(**keywords(call, "timeoutMs"), **filters(call))

    async def get(self, call):
        return await self.topic(call).get(call["name"], **keywords(call, "timeoutMs"), **filters(call))

    async def wait_for(self, call):
        return await self.topic(call).wait_for(lambda one: one.name == call["name"] and not one.gone, **filters(call))

    async def topics(self, call):
        return [topic.name for topic in await self.bus.workspace(call["workspace"]).topics()]

    async def watch(self, call):
        async with self.topic(call).watch(**filters(call)) as watch:
            async for item in watch:
                emit(id=call["id"], item=item_of(item))

    async def observe(self, call):
        async with self.topic(call).observe(
            lambda change: self.attempt(call["id"], change),
            on_status=lambda status: emit(id=call["id"], item=item_of(status)),
            on_error=lambda error, change: emit(id=call["id"], failed={"name": change.name, "message": str(error)}),
            **keywords(call, "concurrency", "group", "member", "memberTimeoutMs"),
            **filters(call),
        ) as subscription:
            with suppress(contractbus.ClosedError):
                await subscription.synced()
                emit(id=call["id"], ready=True)
            await subscription.wait_closed()

    async def attempt(self, id, change):
        number, span = next(self.numbers), trace.get_current_span().get_span_context()
        self.attempts[number] = asyncio.Future()
        traced = {"traceId": trace.format_trace_id(span.trace_id)} if span.is_valid else {}
        emit(id=id, attempt=number, change=change, **traced)
        try:
            told = await self.attempts[number]
        except asyncio.CancelledError:
            emit(id=id, cancelled=number)
            raise
        if told["outcome"] in FAILURES:
            raise FAILURES[told["outcome"]]("told to fail")
        return contractbus.Requeue(told["afterMs"] / 1000) if told["outcome"] == "requeue" else None

    async def finish(self, call):
        if not (attempt := self.attempts.pop(call["attempt"])).done():
            attempt.set_result(call)

    async def write(self, call):
        body = keywords(call["body"], *call["body"])
        name, uid = body.pop("name"), body.pop("uid", None)
        kinds = {
            "spec": ContractEventSpec,
            "status": ContractEventStatus,
            "owner": contractbus.Ref,
            "contract": contractbus.Ref,
        }
        body |= {field: kind(**body[field]) for field, kind in kinds.items() if field in body}
        write = getattr(self.bus.workspace(call["workspace"]).events, to_snake(call["verb"]))
        return await write(contractbus.Ref(name, uid) if uid else name, **body)

    async def cancel(self, call):
        self.calls[call["of"]].cancel()

    async def close(self, call=None):
        if self.bus:
            await self.bus.close()

    async def run(self, call):
        try:
            emit(id=call["id"], result=await getattr(self, to_snake(call["call"]))(call))
        except asyncio.CancelledError:
            emit(id=call["id"], result=None)
        except Exception as error:
            kind = next((name for base, name in KINDS.items() if isinstance(error, base)), repr(error))
            fields = {name: getattr(error, name) for name in ("code", "reason", "event") if hasattr(error, name)}
            emit(id=call["id"], error={"kind": kind, "message": str(error), **fields})


async def main():
    driver = Driver()
    async with asyncio.TaskGroup() as tasks:
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            call = json.loads(line)
            driver.calls[call["id"]] = tasks.create_task(driver.run(call))
        await driver.close()
    if left := asyncio.all_tasks() - {asyncio.current_task()}:
        sys.exit(f"tasks are left after close: {left}")


asyncio.run(main())
