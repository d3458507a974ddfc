"""Reaches the leaders through gateways. No message repeats a URL, which may hold a secret."""

import asyncio
import re
import ssl
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import aiohttp
from yarl import URL

from contractbus._async import patient_timeout
from contractbus._decoding import RefusedError, Reply, read_reply, refusal_in
from contractbus._errors import ConnectError, UsageError
from contractbus._log import FailureLog
from contractbus._names import Glob, token_of
from contractbus._transport.base import DeniedError, RequestError, Route, UnsentError
from contractbus._transport.options import Options
from contractbus._transport.tls import TlsContexts

_NATS_ONLY = ("bus", "creds", "nkey", "user", "password", "tls_first", "js_domain", "inbox_prefix")
_FORM = "a gateway's URL must look like https://HOST[:PORT][/PATH], or start with http://, and have no ? or #"
_CONNECT_SECONDS = 5
# The gateway may have to review the token, and to ask JetStream.
_GET_SECONDS = 10
# A reply that has begun is given up if no more of it comes for so long.
_STALLED_SECONDS = 10
# Less than proxies allow, since a write on a connection that the other end has just closed cannot be sent again.
_IDLE_SECONDS = 4
# No NATS server carries a larger message.
_MOST_REPLY_BYTES = 64 * 2**20
_HEALTH = "/healthz"


class _Names(Reply):
    items: list[str]


@dataclass(frozen=True)
class _Call:
    path: str
    timeout: float
    body: bytes | None = None
    """None for a GET, which may be sent again however it has failed."""
    headers: Mapping[str, str] | None = None


class GatewayTransport:
    """Stays with one gateway for as long as that answers, and then takes the next. Each request fails by itself."""

    # The default of NATS, which is behind the gateway.
    max_payload = 2**20
    outage = None

    def __init__(self, options: Options) -> None:
        if stray := next((name for name in _NATS_ONLY if getattr(options, name)), None):
            raise UsageError(f"{stray} is for NATS, and does not go with a gateway's URL")
        self._gateways = [_parse(url) for url in options.urls]
        schemes = {url.scheme for url in self._gateways}
        if len(schemes) > 1:
            raise UsageError("the gateway's URLs mix http:// and https://: give one kind")
        if options.tls and schemes != {"https"}:
            raise UsageError("tls needs a gateway's URL that starts with https://")
        self._options = options
        self._tls = TlsContexts(options.tls) if schemes == {"https"} else None
        self._context: ssl.SSLContext | bool = self._tls.current() if self._tls else True
        if isinstance(options.token, str):
            _authorization(options.token)
        self._tls_log = FailureLog("reading the TLS files again")
        self._current = 0
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Accept-Encoding"],
        )

    async def open(self) -> None:
        """The token is not tried."""
        try:
            await self._call(_Call(_HEALTH, _GET_SECONDS))
        except DeniedError:
            # A proxy in front may want the token for every path.
            return
        except (RequestError, RefusedError) as error:
            raise ConnectError(str(error)) from None

    async def close(self) -> None:
        await self._http.close()

    async def request(
        self, route: Route, body: bytes, timeout: float, headers: Mapping[str, str] | None = None
    ) -> bytes:
        rest = f"/{route.rest.replace('.', '/')}" if route.rest else ""
        if isinstance(route.scope, str):
            path = f"/v1/{route.to}/{_segment(route.scope)}{rest}"
        else:
            # The watch and the work have the glob in their bodies.
            query = "" if route.to in {"watch", "work"} else _query(route.scope)
            path = f"/v1/sources/{_segment(route.source or '')}/{route.to}{rest}{query}"
        return await self._call(_Call(path, timeout, body or b"{}", headers))

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def sources(self, glob: Glob) -> list[str]:
        return read_reply(_Names, await self._call(_Call(f"/v1/sources{_query(glob)}", _GET_SECONDS))).items

    async def is_forgotten(self, source: str) -> bool:
        """A gateway does not tell."""
        return False

    def on_forgotten(
        self, scope: str | Glob, topic: str, listener: Callable[[str], None]
    ) -> AbstractContextManager[None]:
        """A gateway does not tell."""
        return nullcontext()

    async def _call(self, call: _Call) -> bytes:
        """Tries each gateway once, for as long as the request is safe to send again."""
        details: set[str | None] = set()
        first, count = self._current, len(self._gateways)
        for index in (step % count for step in range(first, first + count)):
            try:
                return await self._exchange(self._gateways[index], call)
            except DeniedError:
                raise
            except RequestError as error:
                if self._current == index:
                    self._current = (index + 1) % count
                if call.body is not None and not isinstance(error, UnsentError):
                    raise
                details.add(error.detail)
        raise UnsentError(None if None in details else "; ".join(sorted(filter(None, details))))

    async def _exchange(self, gateway: URL, call: _Call) -> bytes:
        name = f"the gateway at {gateway.host_port_subcomponent}"
        if self._http.closed:
            raise UnsentError("the bus is closed")
        is_sent = False
        try:
            async with patient_timeout(call.timeout):
                headers = await self._headers(call)
                is_sent = True
                response = await self._http.request(
                    "GET" if call.body is None else "POST",
                    URL(str(gateway).rstrip("/") + call.path, encoded=True),
                    data=call.body,
                    headers=headers,
                    ssl=self._current_context(),
                    allow_redirects=False,
                )
            async with response:
                data = await _read(response, name)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise UnsentError(f"{name} cannot be reached ({_problem(error)})") from None
        except TimeoutError:
            if not is_sent:
                raise UnsentError("the token's function did not return in time") from None
            raise RequestError(None if call.body else f"{name} did not answer in time") from None
        except (aiohttp.ClientError, OSError) as error:
            raise RequestError(f"{name} gave no reply ({_problem(error)})") from None
        _check_status(name, response.status, data, is_write=call.path.startswith("/v1/api/"))
        return data

    async def _headers(self, call: _Call) -> dict[str, str]:
        headers = {**(call.headers or {}), **({"content-type": "application/json"} if call.body else {})}
        try:
            return headers if call.path == _HEALTH else headers | _authorization(await self._options.current_token())
        except UsageError as error:
            raise UnsentError(str(error)) from error

    def _current_context(self) -> ssl.SSLContext | bool:
        """While a file is half written, the last good context stays."""
        if self._tls:
            try:
                self._context = self._tls.current()
                self._tls_log.clear()
            except UsageError as error:
                self._tls_log.report(str(error))
        return self._context


async def _read(response: aiohttp.ClientResponse, name: str) -> bytes:
    data = bytearray()
    while not response.content.at_eof():
        async with patient_timeout(_STALLED_SECONDS):
            data += await response.content.readany()
        if len(data) > _MOST_REPLY_BYTES:
            raise RequestError(f"{name} sent a reply of more than {_MOST_REPLY_BYTES} bytes")
    return bytes(data)


def _check_status(name: str, status: int, data: bytes, *, is_write: bool) -> None:
    if 200 <= status < 300:
        return
    if status < 400:
        raise RequestError(f"{name} redirects, which is not followed: give the URL that it leads to")
    refusal = refusal_in(data)
    if refusal and refusal.reason == "unanswered":
        raise UnsentError if status == 503 else RequestError
    if refusal and is_write:
        raise RefusedError(refusal)
    if status in {401, 403}:
        why = f"refuses this caller: {refusal.message}" if refusal else f"answered {status}: check the token"
        raise DeniedError(f"{name} {why}")
    if refusal and status != 404:
        raise RefusedError(refusal)
    raise RequestError(f"{name} answered {status}: check its URL, and any proxy in front of it")


def _parse(text: str) -> URL:
    if not text.lower().startswith(("http:", "https:")):
        raise UsageError("the URLs mix a gateway's (http://, https://) with others: give one kind")
    # A `/`, `?` or `#` in a login would make a host of its first part, so any `@` counts as one.
    if "@" in text:
        raise UsageError("a gateway's URL takes no user or password: give a token instead; in a path, write @ as %40")
    try:
        url = URL(text)
    except ValueError:
        raise UsageError(_FORM) from None
    if not url.host or re.search(r"[\s?#]", text):
        raise UsageError(_FORM)
    return url


def _authorization(token: str) -> dict[str, str]:
    if not re.fullmatch("[!-~]*", token := token.strip()):
        raise UsageError("token must be text in ASCII, with no space or control character")
    return {"authorization": f"Bearer {token}"} if token else {}


def _segment(name: str) -> str:
    # Servers and proxies resolve these, however they are encoded.
    if name in {".", ".."}:
        raise UnsentError(f"no workspace can be named {name!r}")
    return token_of(name).replace("/", "%2F")


def _query(glob: Glob) -> str:
    return f"?workspaces={token_of(glob.pattern)}"


def _problem(error: Exception) -> str:
    cause = getattr(error, "certificate_error", None) or getattr(error, "os_error", error)
    return (cause.strerror if isinstance(cause, OSError) else None) or type(cause).__name__
