import os
import re
from pathlib import Path

from contractbus._errors import UsageError

# A file's text, a seed even with a typing error, a JWT, and PEM on one line or in Base64.
_LOOKS_SECRET = re.compile(r"\n|\bS[A-Z2-7]{20}|^\W*SU[A-D]\w*\W*$|\beyJ[\w-]{10}|-----BEGIN|LS0tLS1")


def shown(path: str | os.PathLike[str]) -> str:
    """People put a secret itself where its path belongs, so only what looks like a path is repeated."""
    text = os.fspath(path)
    return "that file" if _LOOKS_SECRET.search(text) else repr(text)


def read_text(path: str | os.PathLike[str], purpose: str) -> str:
    try:
        text = Path(path).read_text("utf-8-sig", "replace")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a path"
        raise UsageError(f"cannot read {shown(path)} for {purpose} ({cause})") from None
    if not text.strip():
        raise UsageError(f"cannot use {shown(path)} for {purpose}: it is empty")
    if "\0" in text:
        raise UsageError(f"cannot use {shown(path)} for {purpose}: it is not text in UTF-8")
    return text
