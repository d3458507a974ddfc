import base64
import json
import traceback
from pathlib import Path

import nkeys
import pytest

import contractbus
from contractbus._names import Glob, token_of
from contractbus._transport.nats_login import read_login
from contractbus._transport.nats_servers import parse_servers
from contractbus._transport.options import Options

VECTORS = json.loads((Path(__file__).parents[3] / "docs/token-vectors.json").read_text("utf-8"))
SEED = nkeys.encode_seed(bytes(range(32)), nkeys.PREFIX_BYTE_USER).decode()
JWT = f"eyJ0eXAiOiJKV1QifQ.{base64.urlsafe_b64encode(b'{ }').decode()}.{'s' * 86}"
CREDS = f"-----BEGIN NATS USER JWT-----\n{JWT}\n------END NATS USER JWT------\n\n{SEED}\n"
KEY_ON_ONE_LINE = r"-----BEGIN PRIVATE KEY-----\ns3cret\n-----END PRIVATE KEY-----"


async def login_of(url="host", **options):
    return await read_login(Options(url, **options), parse_servers([url])[0])


def test_tokens_are_encoded_as_the_shared_vectors_say():
    assert [token_of(vector["text"]) for vector in VECTORS] == [vector["token"] for vector in VECTORS]


@pytest.mark.parametrize(
    ("pattern", "stem", "expected"),
    [
        ("eu-1/*", "eu-1/", True),
        ("eu-1/*", "eu-1", False),
        ("eu-1/*", "eu-2/", False),
        ("*/team", "eu-1/", True),
        ("*", "eu-1", True),
        ("*", "eu-1/", False),
        ("root:*", "root:", True),
        ("***", "root:", True),
        ("a**b", "a*x/b", True),
        ("a*b", "a*xb", True),
        ("a*" * 50 + "b", "a" * 200, False),
    ],
)
def test_which_sources_a_glob_reaches(pattern, stem, expected):
    assert Glob(pattern).reaches(stem) is expected


@pytest.mark.parametrize(
    ("servers", "options", "text"),
    [
        ("", {}, "must name a server"),
        (None, {}, "servers must be"),
        ("nats://user:s3cret/x@{}", {}, "%2F"),
        ("nats://user:s3cret@{}x", {}, "must look like"),
        ("nats://{0},ws://{0}", {}, "mix"),
        ("nats://{0},http://{0}", {}, "mix"),
        ("http://user:s3cret@{}", {}, "takes no user"),
        ("http://{}?token=s3cret", {}, "no \\?"),
        ("http://{}", {"token": "s3cret\nmore"}, "token must be"),
        ("http://{}", {"inbox_prefix": "_INBOX.a"}, "inbox_prefix is for NATS"),
        ("http://{}", {"tls": True}, "https://"),
        ("{}", {"password": "s3cret"}, "needs a user"),
        ("{}", {"token": "s3cret", "user": "u"}, "not both"),
        ("{}", {"inbox_prefix": "replies"}, "inbox_prefix must be"),
        ("{}", {"bus": "a.>"}, "bus must be"),
        ("{}", {"creds": CREDS}, "cannot read that file"),
        ("{}", {"creds": base64.b64encode(CREDS.encode()).decode()}, "cannot read that file"),
        ("{}", {"tls": contractbus.TLS(cert_file=__file__, key_file=KEY_ON_ONE_LINE)}, "cannot read that file"),
        ("{}", {"nkey": "SUA0s3cret"}, "cannot read that file"),
        ("{}", {"nkey": SEED[:10] + "AAAA" + SEED[14:]}, "a user's seed"),
        ("{}", {"tls": contractbus.TLS(ca_file=__file__)}, "in PEM"),
    ],
)
async def test_a_wrong_option_is_named_and_no_secret_is_shown(gateway, servers, options, text):
    with pytest.raises(contractbus.UsageError, match=text) as raised:
        await contractbus.connect(servers and servers.format(gateway.url.removeprefix("http://")), **options)
    shown = "".join(traceback.format_exception(raised.value))
    assert "s3cret" not in shown
    assert SEED[14:] not in shown


@pytest.mark.parametrize("text", [CREDS, "\ufeff" + CREDS.replace("\n", "\r\n"), CREDS.replace("\n", " \n  ").strip()])
async def test_a_credentials_file_is_read_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "user.creds").write_bytes(text.encode())
    login = await login_of(creds=path)
    assert (login.jwt, login.seed) == (JWT, SEED.encode())


@pytest.mark.parametrize(("length", "text"), [(0, "is empty"), (60, "no whole JWT"), (-9, "no whole seed")])
async def test_a_credentials_file_that_is_half_written_is_refused(tmp_path, length, text):
    (path := tmp_path / "user.creds").write_text(CREDS[:length])
    with pytest.raises(contractbus.UsageError, match=text):
        await login_of(creds=path)


async def test_a_login_may_be_in_the_url_and_go_with_a_key():
    assert (await login_of("nats://t%40ken@host")).fields(None) == {"auth_token": "t@ken"}
    fields = (await login_of("nats://user:old@host", password="new", nkey=SEED)).fields("nonce")
    assert (fields.pop("user"), fields.pop("pass"), fields.keys()) == ("user", "new", {"nkey", "sig"})


async def test_a_wrong_argument_is_named(bus, events):
    async def asynchronous(change): ...

    workspace = bus.workspace("eu/a")
    for call, text in [
        (lambda: bus.workspace(""), "a workspace's name"),
        (lambda: workspace.topic("a.b"), "a topic's name"),
        (lambda: workspace.topic("events"), r"use the attribute \.events"),
        (lambda: workspace.topic("pods", contractbus.Bus), "cannot validate"),
        (lambda: workspace.contracts.watch(contract="render"), "only events"),
        (lambda: events.watch(contract="Render"), "contract must be"),
        (lambda: events.watch(label="a=b"), "unknown option 'label'"),
        (lambda: events.watch(labels={"a": "b"}), "labels must be text"),
        (lambda: events.observe(print, concurrency=0), "concurrency"),
        (lambda: events.observe(print, member="m"), "go with group"),
        (lambda: events.observe(print, group=""), "group must be"),
        (lambda: events.observe(print, group="g", member_timeout=10_000), "seconds"),
        (lambda: events.observe(print, on_error=asynchronous), "not async"),
        (lambda: contractbus.Requeue(-1), "from 0 up"),
    ]:
        with pytest.raises(contractbus.UsageError, match=text):
            call()
