import os
import ssl
import subprocess

import pytest

from agentlab.config.settings import ModelName
from agentlab.core.errors import UserError
from agentlab.gateway import upstream as network
from agentlab.gateway.providers import Provider
from agentlab.gateway.upstream import HttpUpstream, probe
from tests.gateway.provider import KEY, LoopbackProvider, ask, failure
from tests.gateway.samples import USAGE, WIRES, reply, request

MODEL = ModelName("acme", "m")


@pytest.mark.parametrize("wire", WIRES)
def test_probe_gives_the_answer(provider, connect, wire):
    provider.play(failure(429, headers={"retry-after-ms": "1"}), reply(wire, stream=False))
    answer = probe(connect().provider, MODEL, wire)
    assert (answer.usage, answer.model, answer.reply.text) == (USAGE, "m-1", "Reading.")


@pytest.mark.parametrize(
    ("status", "fix"), [(401, r"ACME_API_KEY in \.env"), (404, "model's id"), (503, "Try again later")]
)
def test_probe_names_the_fix(provider, connect, status, fix):
    provider.play(failure(status, f"no {KEY}", {"retry-after-ms": "1"}))
    with pytest.raises(UserError, match=fix) as error:
        probe(connect().provider, MODEL, "chat")
    assert KEY not in str(error.value)


def test_trials_reuse_a_connection(provider, connect, open_gateway):
    provider.play(reply(stream=False))
    upstream = connect()
    for _ in range(3):
        ask(open_gateway(upstream), "chat", request(stream=False))
    assert len({seen.port for seen in provider.seen}) == 1


def test_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", "near.example")
    hosts = ["far.example", "near.example", "localhost:8000", "127.0.0.1"]
    assert [network.proxy_for(f"https://{host}/v1") for host in hosts] == [
        "http://127.0.0.1:9",
        None,
        None,
        None,
    ]


def test_requests_go_through_the_proxy(provider, connect, open_gateway):
    with LoopbackProvider() as proxy:
        proxy.play(reply())
        upstream = connect()
        upstream.proxy = proxy.url
        ask(open_gateway(upstream), "chat", request())
        proxy.shutdown()
    assert ([seen.path for seen in proxy.seen], provider.seen) == (
        [f"{provider.url}/v1/chat/completions"],
        [],
    )


@pytest.mark.slow
@pytest.mark.needs("openssl")
def test_a_certificate_is_trusted_only_when_named(provider, open_gateway, tmp_path, monkeypatch):
    options = (
        "-x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(["openssl", "req", *options.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    provider.tls = context
    secure = Provider("acme", provider.url.replace("http", "https"))
    assert (
        b"CERTIFICATE_VERIFY_FAILED"
        in ask(open_gateway(HttpUpstream(secure), patience_s=0), "chat", request())[1]
    )
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "cert"))
    assert ask(open_gateway(HttpUpstream(secure), patience_s=0), "chat", request())[0] == 200
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "missing"))
    with pytest.raises(UserError, match="REQUESTS_CA_BUNDLE"):
        HttpUpstream(secure)
