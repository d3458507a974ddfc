"""The rules for names, and globs over workspaces."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from contractbus._errors import UsageError

_LONGEST_TOKEN = 1024
_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


def token_of(text: str) -> str:
    """Writes each byte outside `A-Za-z0-9_:/-` as `%XX`, so that no text can act as a separator or a wildcard."""
    whole = re.sub("[\ud800-\udfff]", "\ufffd", text)
    return quote(whole, safe=":/").replace(".", "%2E").replace("~", "%7E")


def checked(argument: str, value: object, pattern: str, rule: str) -> str:
    if isinstance(value, str) and re.fullmatch(pattern, value):
        return value
    raise UsageError(f"{argument} must be {rule}")


def checked_workspace(name: object) -> str:
    if isinstance(name, str) and 0 < len(token_of(name)) <= _LONGEST_TOKEN:
        return name
    raise UsageError(f"a workspace's name must be 1 to {_LONGEST_TOKEN} characters long, once encoded")


def is_object_name(text: str) -> bool:
    return len(text) <= 253 and _OBJECT_NAME.fullmatch(text) is not None


def is_any_name(text: str) -> bool:
    """Some kinds, such as roles, take any name that is safe as a segment of a URL's path."""
    is_safe = text not in {"", ".", ".."} and not re.search("[/%\ud800-\udfff]", text)
    return is_safe and len(token_of(text)) <= _LONGEST_TOKEN


class Glob:
    """A pattern of workspaces: `*` stops at `:` and `/`, and `**` does not. Matching never backtracks."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._parts = [part[:2] for part in re.findall(r"\*\*+|.", pattern, re.DOTALL)]

    def __str__(self) -> str:
        return self.pattern

    def reaches(self, stem: str) -> bool:
        """Whether it matches this name or, if the stem ends in `:` or `/`, some name that begins so."""
        positions = self._past_stars([0])
        for character in stem:
            positions = self._past_stars(
                position + (part == character != "*")
                for position in positions
                for part in self._parts[position : position + 1]
                if part in {"**", character} or (part == "*" and character not in ":/")
            )
        return bool(positions) if stem.endswith((":", "/")) else len(self._parts) in positions

    def _past_stars(self, positions: Iterable[int]) -> set[int]:
        found = set(positions)
        return found | {at + 1 for at in found if at < len(self._parts) and self._parts[at].startswith("*")}
