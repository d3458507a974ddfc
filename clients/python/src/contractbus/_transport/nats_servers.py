"""The URLs of NATS servers. No message repeats a URL, which may hold a secret."""

import re
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import unquote, urlsplit

from contractbus._errors import UsageError

_PORTS = {"nats": 4222, "tls": 4222, "ws": 80, "wss": 443}
_FORM = "a NATS URL must look like nats://HOST:PORT, or start with tls://, ws:// or wss://"


@dataclass(frozen=True, repr=False)
class Server:
    scheme: str
    host: str
    port: int
    tls_name: str
    """The name that its certificate must have."""
    path: str
    login: tuple[str, str] | None

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.address}{self.path}"

    def advertises(self, host: str, port: int) -> Self:
        """The other server takes this one's scheme and login, and its TLS name too if it has only an IP address."""
        is_address = re.fullmatch(r"[\d.]+|.*:.*", host)
        return replace(self, host=host, port=port, tls_name=self.tls_name if is_address else host)


def parse_servers(urls: list[str]) -> list[Server]:
    """A URL with no login takes the first login in the list."""
    servers = [_parse(url) for url in urls]
    if len({server.scheme.startswith("ws") for server in servers}) > 1:
        raise UsageError("the NATS URLs mix WebSocket (ws://, wss://) and plain (nats://, tls://): give one kind")
    shared = next((server.login for server in servers if server.login), None)
    return [replace(server, login=server.login or shared) for server in servers]


def _parse(text: str) -> Server:
    whole = text if "://" in text else f"nats://{text}"
    # These end the host early, and would make a host of the login's first part.
    if re.search(r"[/?#].*@", whole.partition("://")[2]):
        raise UsageError(f"{_FORM}; in a user or password, write / ? # as %2F %3F %23, and in a path @ as %40")
    try:
        url = urlsplit(whole)
        host, port = url.hostname, url.port
    except ValueError:
        raise UsageError(f"{_FORM}; an IPv6 address goes in brackets") from None
    if not host or url.scheme not in _PORTS or re.search(r"\s", text):
        raise UsageError(_FORM)
    path = url.path + (f"?{url.query}" if url.query else "")
    if url.fragment or (path not in {"", "/"} and not url.scheme.startswith("ws")):
        raise UsageError(f"{_FORM}; only a WebSocket URL has a path or a query, and none has a #")
    if url.password and not url.username:
        raise UsageError("a password in a NATS URL needs a user before it")
    login = (unquote(url.username), unquote(url.password or "")) if url.username else None
    return Server(url.scheme, host, port or _PORTS[url.scheme], host, path, login)
