"""The records that a subscriber has from one source. It does no I/O."""

from collections.abc import Callable

from contractbus._backlog import Entry
from contractbus._decoding import Decoder, Stamp
from contractbus._names import is_object_name
from contractbus._transport.base import encode


def contract_of(stamp: Stamp) -> str | None:
    """None but for an event. One whose reference is no legal name belongs to the contract `""`."""
    if "contractName" not in stamp:
        return None
    name = stamp["contractName"].strip()
    return name if is_object_name(name) else ""


class HeldRecords:
    """Passes on only the difference that a replay makes. A stamp is enough to know a repeat, and to make a gone."""

    def __init__(self, decoder: Decoder, pass_on: Callable[[Entry], None]) -> None:
        self._decoder = decoder
        self._pass_on = pass_on
        self._confirmed: dict[str, Stamp] = {}
        self.missing: dict[str, Stamp] = {}
        """The records that have not come again since the last reset."""

    def __len__(self) -> int:
        return len(self._confirmed) + len(self.missing)

    def reset(self) -> None:
        self.missing.update(self._confirmed)
        self._confirmed = {}

    def apply(self, lines: list[bytes], *, reset: bool = False) -> None:
        """Applies all the changes, or none if one is unreadable."""
        entries = [Entry(self._decoder, line) for line in lines]
        if reset:
            self.reset()
        for entry in entries:
            before = self._confirmed.pop(entry.key, None) or self.missing.pop(entry.key, None)
            entry.is_new = before is None
            if entry.stamp["gone"]:
                is_news = before is not None
            else:
                is_news = before is None or before.get("digest") != entry.stamp.get("digest")
                self._confirmed[entry.key] = entry.stamp
            if is_news:
                self._pass_on(entry)

    def drop(self, held: Stamp, *, moved_to: str | None = None, unmatched: bool = False) -> None:
        departure = {"movedTo": moved_to, "unmatched": unmatched or None}
        self.apply([encode({**held, "gone": True, "digest": None, "contractName": contract_of(held), **departure})])
