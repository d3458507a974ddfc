import os
import re
import ssl
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from contractbus._errors import UsageError
from contractbus._transport.files import read_text, shown

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*(?:-----END CERTIFICATE-----)?")


@dataclass(frozen=True, kw_only=True)
class TLS:
    """The paths of PEM files. They are read again when they change."""

    ca_file: str | os.PathLike[str] | None = None
    """The authorities to trust, in place of the system's."""
    cert_file: str | os.PathLike[str] | None = None
    """A client certificate."""
    key_file: str | os.PathLike[str] | None = None
    """Its key, which must not be encrypted."""

    def __post_init__(self) -> None:
        if bool(self.cert_file) != bool(self.key_file):
            raise UsageError("cert_file and key_file must be given together")


class TlsContexts:
    def __init__(self, tls: bool | TLS | ssl.SSLContext) -> None:
        self._tls = TLS() if isinstance(tls, bool) else tls
        self._latest: tuple[object, ssl.SSLContext] | None = None

    def current(self) -> ssl.SSLContext:
        """Raises a UsageError."""
        if isinstance(self._tls, ssl.SSLContext):
            return self._tls
        versions = [_version(path) for path in astuple(self._tls) if path]
        if not self._latest or self._latest[0] != versions:
            self._latest = versions, _context_of(self._tls)
        return self._latest[1]


def _version(path: str | os.PathLike[str]) -> object:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None


def _context_of(tls: TLS) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Like Go and Node, this trusts an intermediate authority that is given without its root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if tls.ca_file:
        certificates = "\n".join(_CERTIFICATE.findall(read_text(tls.ca_file, "ca_file")))
        try:
            context.load_verify_locations(cadata=certificates)
        except (ssl.SSLError, ValueError, TypeError):
            raise UsageError(f"the ca_file {shown(tls.ca_file)} must hold whole certificates, in PEM") from None
    else:
        context.load_default_certs()
    if tls.cert_file and tls.key_file:
        read_text(tls.cert_file, "cert_file")
        read_text(tls.key_file, "key_file")
        try:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.cert_file, tls.key_file, password=lambda: b"")
        except OSError:
            raise UsageError("cert_file and key_file must be a pair, in PEM, whole and not encrypted") from None
    return context
