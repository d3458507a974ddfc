"""The records that a subscriber has from one source. It does no I/O."""

from collections.abc import Callable
from typing import NamedTuple

from contractbus._backlog import Entry
from contractbus._decoding import Decoder
from contractbus._generated import EventRecord, Gone, Record
from contractbus._names import is_object_name


class HeldRecord(NamedTuple):
    """Enough to recognise a repeat, and to make a gone."""

    key: str
    workspace: str
    name: str
    uid: str
    digest: str | None
    contract_name: str | None
    kind: str | None


def contract_of(record: Record) -> str | None:
    """An event whose reference is no legal name belongs to the contract `""`."""
    if not isinstance(record, EventRecord):
        return None
    return _legal(record.contract_name)


def _legal(contract_name: str) -> str:
    name = contract_name.strip()
    return name if is_object_name(name) else ""


class HeldRecords:
    """Passes on only the difference that a replay makes."""

    def __init__(self, decoder: Decoder, pass_on: Callable[[Entry], None]) -> None:
        self._decoder = decoder
        self._pass_on = pass_on
        self._confirmed: dict[str, HeldRecord] = {}
        self.missing: dict[str, HeldRecord] = {}
        """The records that have not come again since the last reset."""

    def __len__(self) -> int:
        return len(self._confirmed) + len(self.missing)

    def reset(self) -> None:
        self.missing.update(self._confirmed)
        self._confirmed = {}

    def apply(self, lines: list[bytes], *, reset: bool = False) -> None:
        """Applies all the changes, or none if one is unreadable."""
        entries = [Entry(self._decoder, line) for line in lines]
        records = [entry.parse() for entry in entries]
        if reset:
            self.reset()
        for entry, record in zip(entries, records, strict=True):
            key = entry.key
            before = self._confirmed.pop(key, None) or self.missing.pop(key, None)
            entry.is_new = before is None
            if entry.gone:
                is_news = before is not None
            else:
                is_news = before is None or before.digest != record.digest
                fields = vars(record)
                labels = fields.get("contract_name"), fields.get("kind")
                self._confirmed[key] = HeldRecord(
                    key, record.workspace, record.name, record.uid, record.digest, *labels
                )
            if is_news:
                self._pass_on(entry)

    def drop(self, held: HeldRecord, *, moved_to: str | None = None, unmatched: bool = False) -> None:
        gone = Gone(
            key=held.key,
            workspace=held.workspace,
            name=held.name,
            uid=held.uid,
            gone=True,
            contract_name=held.contract_name and _legal(held.contract_name),
            kind=held.kind,
            moved_to=moved_to,
            unmatched=unmatched,
        )
        self.apply([gone.model_dump_json(exclude_defaults=True).encode()])
