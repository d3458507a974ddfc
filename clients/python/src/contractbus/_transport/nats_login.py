"""Logins. They are read again for each attempt to connect, so that a renewed file takes effect."""

import base64
import json
import os
import re
from dataclasses import dataclass

import nkeys

from contractbus._errors import UsageError
from contractbus._transport.files import read_text, shown
from contractbus._transport.nats_servers import Server
from contractbus._transport.options import Options

_SEED = re.compile(r"\bSU[A-Z2-7]{56}\b")
# The last part is an Ed25519 signature. Its fixed length tells a whole JWT from one that is half written.
_JWT = re.compile(r"\beyJ[\w-]+\.([\w-]+)\.[\w-]{86}", re.ASCII)


@dataclass(frozen=True, repr=False)
class Login:
    secret: dict[str, str]
    jwt: str | None
    seed: bytes | None

    def fields(self, nonce: str | None) -> dict[str, str]:
        """What goes into the CONNECT message."""
        fields = self.secret | ({"jwt": self.jwt} if self.jwt else {})
        if self.seed and nonce:
            pair = nkeys.from_seed(self.seed)
            fields["sig"] = base64.urlsafe_b64encode(pair.sign(nonce.encode())).decode().rstrip("=")
            if not self.jwt:
                fields["nkey"] = pair.public_key.decode()
        return fields


async def read_login(options: Options, server: Server) -> Login:
    """Reads a key (`creds` or `nkey`), a secret (`token`, or `user` and `password`), or both. Raises a UsageError."""
    name, password = server.login or ("", "")
    password = options.password or password
    token = await options.current_token() or ("" if password else name)
    user = options.user or (name if password else "")
    if token and user:
        raise UsageError("give NATS a token or a user, not both")
    if password and not user:
        raise UsageError("a NATS password needs a user")
    secret = {field: value for field, value in (("auth_token", token), ("user", user), ("pass", password)) if value}
    seed = _read_seed(options.nkey) if options.nkey else None
    return Login(secret, *_read_creds(options.creds, seed)) if options.creds else Login(secret, None, seed)


def _read_creds(path: str | os.PathLike[str], seed: bytes | None) -> tuple[str, bytes | None]:
    text = read_text(path, "creds")
    jwt, own_seed = _JWT.search(text), _seed_in(text)
    if own_seed and seed:
        raise UsageError("the credentials file has a seed of its own: give creds or nkey")
    if jwt and (own_seed or seed or _is_bearer(jwt[1])):
        return jwt[0], own_seed or seed
    lacking = f"{shown(path)} has no whole {'seed' if jwt else 'JWT'}"
    raise UsageError(f"the credentials file must hold a user JWT and an nkey seed, or a bearer JWT: {lacking}")


def _is_bearer(payload: str) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
        # Version 1 of the format has the field at the top.
        return bool(claims.get("nats", {}).get("bearer_token") or claims.get("bearer_token"))
    except (ValueError, AttributeError):
        return False


def _read_seed(nkey: str | os.PathLike[str]) -> bytes:
    is_seed = isinstance(nkey, str) and re.fullmatch(r"\s*S[A-Z2-7]{20,}\s*", nkey)
    if seed := _seed_in(str(nkey) if is_seed else read_text(nkey, "nkey")):
        return seed
    raise UsageError("nkey must be a user's seed (SU...), or a file that holds one")


def _seed_in(text: str) -> bytes | None:
    """None unless the text has a user's seed whose checksum is right, which `from_seed` does not check."""
    if not (found := _SEED.search(text)):
        return None
    seed = found[0].encode()
    try:
        prefix, raw = nkeys.decode_seed(seed)
    except nkeys.NkeysError:
        return None
    return seed if nkeys.encode_seed(raw, prefix) == seed else None
