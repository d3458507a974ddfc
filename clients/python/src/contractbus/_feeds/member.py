from contractbus._backlog import Backlog
from contractbus._feeds.sources import Feed
from contractbus._feeds.work import Membership, WorkLoop
from contractbus._status_board import StatusBoard
from contractbus._transport.base import Transport


class Member(Feed[WorkLoop]):
    """One member of a group. It asks the leader of each source for work, and shares its slots among them."""

    def __init__(self, transport: Transport, membership: Membership, backlog: Backlog, board: StatusBoard) -> None:
        super().__init__(transport, membership.selector.workspace, board)
        self._membership = membership
        self._backlog = backlog
        self._cursors: dict[str | None, str | None] = {}

    def room_for(self, loop: WorkLoop) -> int:
        """Each of several sources may give one record more than there is room for, so that each has a request waiting.

        A source whose record had to be given back has the next free slot, and of two such the one that has waited
        longer. So a busy source cannot shut another out.
        """
        loops, holdings = self._loops.values(), loop.holdings
        free = self._membership.concurrency - sum(len(each.holdings) for each in loops)
        before = sum(
            each.is_owed and (not loop.is_owed or each.holdings.started_at < holdings.started_at) for each in loops
        )
        if before:
            return max(free - before, 0)
        least = len(loops) > 1 and not loop.is_owed and not holdings.unstarted
        return max(free + holdings.read_ahead, int(least))

    def freed(self) -> None:
        for loop in self._loops.values():
            loop.review()

    def changed(self) -> None:
        self._report()

    def _new_loop(self, source: str | None) -> WorkLoop:
        loop = WorkLoop(self._transport, self._membership, source, self._backlog, self)
        loop.cursor = self._cursors.pop(source, None)
        return loop

    async def _unlisted(self, source: str, loop: WorkLoop) -> None:
        # If the source returns, its cursor shows whether the group has lost its place meanwhile.
        self._cursors[source] = loop.cursor
