"""A record that a replay did not give again has usually been deleted. This finds the exceptions."""

from collections.abc import Iterator

from contractbus._async import gather
from contractbus._decoding import Stamp, read_stamp
from contractbus._feeds.held import HeldRecords, contract_of
from contractbus._feeds.pages import PageRequests
from contractbus._feeds.questions import Scope, ask_scope
from contractbus._selector import Selector
from contractbus._transport.base import RequestError, Route

_LOOKUPS_AT_ONCE = 8


class MissingRecords:
    def __init__(self, held: HeldRecords, pages: PageRequests, selector: Selector, source: str | None) -> None:
        self._held = held
        self._pages = pages
        self._selector = selector
        self._source = source

    async def drop(self) -> None:
        """Passes on a gone for each. A workspace that is no longer served keeps its records until it is forgotten."""
        scope = await self._scope()
        doomed = [record for record in self._held.missing.values() if record["workspace"] not in scope.stored]
        can_leave = self._selector.filters.keys() & {"contract", "labels", "fields"}

        async def drop_each(records: Iterator[Stamp]) -> None:
            for record in records:
                may_exist = can_leave and record["workspace"] not in scope.unserved
                self._drop(record, await self._look_up(record) if may_exist else None)

        shared = iter(doomed)
        await gather(drop_each(shared) for _ in doomed[:_LOOKUPS_AT_ONCE])

    async def are_still_stored(self) -> bool:
        """Whether the workspaces of those that were kept are all still unserved, and not forgotten."""
        scope = await self._scope()
        return all(record["workspace"] in scope.stored for record in self._held.missing.values())

    async def _scope(self) -> Scope:
        if self._source is None:
            return Scope()
        workspaces = [record["workspace"] for record in self._held.missing.values()]
        return await ask_scope(self._pages.transport, self._selector.route("status", self._source), workspaces)

    def _drop(self, held: Stamp, found: Stamp | None) -> None:
        if found is None or found["gone"] or found["uid"] != held["uid"]:
            self._held.drop(held)
        elif self._selector.filters.get("contract") not in {None, contract_of(found)}:
            self._held.drop(held, moved_to=contract_of(found))
        else:
            self._held.drop(held, unmatched=True)

    async def _look_up(self, held: Stamp) -> Stamp | None:
        route, page = Route("watch", held["workspace"], None, self._selector.topic), None
        while page is None or page.has_more:
            page = await self._pages.ask(route, {"name": held["name"]}, page)
            for found in map(read_stamp, page.lines):
                if found["key"] == held["key"]:
                    return found
        if page.state == "stale" and page.reason != "not-served":
            raise RequestError
        return None
