import inspect
import os
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from contractbus._errors import UsageError
from contractbus._names import checked
from contractbus._transport.tls import TLS

Token = str | Callable[[], str | Awaitable[str]]


@dataclass(frozen=True, repr=False)
class Options:
    """The arguments of `connect`. An empty one counts as left out, since many come from environment variables."""

    servers: str | Sequence[str]
    bus: str | None = None
    creds: str | os.PathLike[str] | None = None
    nkey: str | os.PathLike[str] | None = None
    token: Token | None = None
    user: str | None = None
    password: str | None = None
    tls: bool | TLS | ssl.SSLContext = False
    tls_first: bool = False
    js_domain: str | None = None
    inbox_prefix: str | None = None

    def __post_init__(self) -> None:
        for name, is_right, rule in (
            ("creds", isinstance(self.creds, str | os.PathLike | None), "a path"),
            ("nkey", isinstance(self.nkey, str | os.PathLike | None), "a seed or a path"),
            ("token", isinstance(self.token, str | None) or callable(self.token), "text, or a function that gives it"),
            ("user", isinstance(self.user, str | None), "text"),
            ("password", isinstance(self.password, str | None), "text"),
            ("tls", isinstance(self.tls, bool | TLS | ssl.SSLContext), "a bool, a TLS or an ssl.SSLContext"),
            ("tls_first", isinstance(self.tls_first, bool), "a bool"),
        ):
            if not is_right:
                raise UsageError(f"{name} must be {rule}")
        for name, pattern, rule in (
            ("bus", r"[a-z][a-z0-9-]{0,31}", "a lower-case letter, then up to 31 of those, digits or hyphens"),
            ("js_domain", r"[^\s\x00-\x1f\x7f.*>]+", "a JetStream domain's name, with no space, dot, * or >"),
            ("inbox_prefix", r"(?a)_INBOX(\.[\w:/%-]+)*", "_INBOX or a subject under it, such as _INBOX.team-a"),
        ):
            if value := getattr(self, name):
                checked(name, value, pattern, rule)

    @property
    def urls(self) -> list[str]:
        texts = [self.servers] if isinstance(self.servers, str) else self.servers
        if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
            raise UsageError("servers must be a URL, or a list of them")
        if urls := [url.strip() for text in texts for url in text.split(",") if url.strip()]:
            return urls
        raise UsageError("servers must name a server")

    async def current_token(self) -> str:
        """Raises a UsageError. A token from a file often ends in a line break, which is no part of it."""
        if not callable(self.token):
            return self.token or ""
        try:
            given = self.token()
            token = await given if inspect.isawaitable(given) else given
        except Exception as error:
            raise UsageError(f"the token's function raised {type(error).__name__}: {error}") from error
        if not isinstance(token, str):
            raise UsageError("the token's function must return text")
        return token.strip()
