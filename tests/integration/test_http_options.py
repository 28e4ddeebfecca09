"""How a request reaches a model server: its address, headers, extra fields, proxy and certificate."""

import base64
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import closing, suppress
from itertools import takewhile
from urllib.parse import urlsplit

import pytest

from orchestrator.backends.http import endpoint
from orchestrator.config.job import Job
from orchestrator.config.loader import load_fleet
from orchestrator.core.addresses import proxy_for
from orchestrator.errors import BadInput
from tests.support.kinds import HTTP_KINDS, OpenAI, try_job
from tests.support.provider import Status

PASSWORD = "open-sesame"


@pytest.fixture(params=HTTP_KINDS)
def kind(request, tmp_path):
    with closing(HTTP_KINDS[request.param](tmp_path)) as made:
        yield made


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, and the context of a server that shows it."""
    key, certificate = (tmp_path_factory.mktemp("tls") / name for name in ("key.pem", "ca.pem"))
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return certificate.read_text(), tls


@pytest.fixture(params=HTTP_KINDS)
def secure(request, tmp_path, authority):
    (tmp_path / "ca.pem").write_text(authority[0])
    with closing(HTTP_KINDS[request.param](tmp_path, authority[1])) as made:
        yield made


class Relay(socketserver.StreamRequestHandler):
    """A proxy that wants a login, and reaches only loopback."""

    rbufsize = 0

    def handle(self):
        with suppress(ConnectionError):
            self.relay()

    def relay(self):
        head = b"".join(takewhile(bytes.strip, self.rfile))
        method, target, _ = head.decode().split(maxsplit=2)
        self.server.methods.append(method)
        if base64.b64encode(f"me:{PASSWORD}".encode()) not in head:
            self.wfile.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
            while self.request.recv(2**16):
                pass
            return
        port = urlsplit(f"//{target}" if method == "CONNECT" else target).port
        with socket.create_connection(("127.0.0.1", port)) as onward:
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                onward.sendall(head + b"\r\n")
            other = {self.request: onward, onward: self.request}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[source].sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads, server.methods = True, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def answer(kind, folder, keys):
    return try_job(folder, kind.backend("a", kind.says("up")) + keys).run


def test_headers_and_extra_fields_are_sent_with_their_variables_filled_in(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM", "ops")
    monkeypatch.setenv("LLM_KEY", "sk-0123456789")
    keys = """api_key_env = "LLM_KEY"
headers = { X-Team = "team ${TEAM}", content-type = "application/json; charset=utf-8" }
extra = { temperature = 0.5, metadata = { Tags = ["${TEAM}", 1] }, tools = [{ type = "search" }] }"""

    assert answer(kind, tmp_path, keys).output == "up"

    body, headers = kind.request("a").body, {name.lower(): value for name, value in kind.request("a").headers.items()}
    assert (headers["x-team"], headers["content-type"]) == ("team ops", "application/json; charset=utf-8")
    assert headers["authorization" if isinstance(kind, OpenAI) else "x-api-key"].endswith("sk-0123456789")
    assert (body["temperature"], body["metadata"]) == (0.5, {"Tags": ["ops", 1]})
    assert (len(body["tools"]), body["tools"][1]) == (2, {"type": "search"})


@pytest.mark.parametrize("kind", ["openai"], indirect=True)
def test_false_leaves_out_a_table_that_a_server_refuses(kind, tmp_path):
    answer(kind, tmp_path, "extra = { stream_options = false, store = false }")
    assert ("stream_options" in kind.request("a").body, kind.request("a").body["store"]) == (False, False)


@pytest.mark.parametrize("kind", ["openai"], indirect=True)
def test_gemini_is_told_that_another_backend_s_calls_are_unsigned(kind, tmp_path):
    first = kind.backend("a", kind.runs(), kind.refuses(500))
    try_job(tmp_path, first + kind.backend("gemini", kind.says("up")))
    (call,) = kind.request("gemini").body["messages"][1]["tool_calls"]
    assert call["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert (len(call["id"]), call["id"].isalnum()) == (9, True)


@pytest.mark.parametrize("keys", ['headers = { X-Pass = "${PASS}" }', 'extra = { a = [{ b = "${PASS}" }] }'])
def test_a_variable_is_named_if_unset_and_hidden_if_echoed(kind, tmp_path, monkeypatch, keys):
    backend = kind.backend("a", Status(400, {"message": f"bad {PASSWORD}"})) + keys
    assert try_job(tmp_path, backend).run.detail.startswith("PASS is not set")
    monkeypatch.setenv("PASS", PASSWORD)
    assert try_job(tmp_path, backend).run.detail == "HTTP 400: bad ${PASS}"


def test_a_private_ca_is_found_beside_the_jobs_file_and_read_again_when_saved(secure, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.setenv("CA", "ca")
    assert "set ca_file" in answer(secure, tmp_path, "").detail
    assert answer(secure, tmp_path, 'ca_file = "${CA}.pem"').output == "up"

    (tmp_path / "ca.pem").write_text("not a certificate")
    assert "holds no certificate" in answer(secure, tmp_path, 'ca_file = "ca.pem"').detail
    missing = answer(secure, tmp_path, 'ca_file = "none.pem"')
    assert (missing.reason, str(tmp_path / "none.pem") in missing.detail) == ("setup", True)


def test_plain_http_goes_through_the_backend_s_proxy(kind, proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("PROXY", f"me:{PASSWORD}@{proxy.address}")
    assert (answer(kind, tmp_path, 'proxy = "${PROXY}"').output, proxy.methods) == ("up", ["POST"])
    assert answer(kind, tmp_path, f'proxy = "http://{proxy.address}"').reason == "auth"
    monkeypatch.setenv("PROXY", f"socks5://{proxy.address}")
    assert answer(kind, tmp_path, 'proxy = "${PROXY}"').reason == "setup"


def test_https_is_tunnelled_and_the_proxy_s_login_goes_no_further(secure, proxy, tmp_path):
    keys = 'ca_file = "ca.pem"\nproxy = "http://me:{}@{}"'
    assert answer(secure, tmp_path, keys.format(PASSWORD, proxy.address)).output == "up"
    assert (proxy.methods, "Proxy-Authorization" in secure.request("a").headers) == (["CONNECT"], False)
    assert answer(secure, tmp_path, keys.format("wrong", proxy.address)).detail == "the proxy answered HTTP 407"


def test_the_usual_variables_choose_a_proxy_unless_the_backend_says_false(kind, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.core.addresses.is_local", lambda url: False)
    monkeypatch.setenv("http_proxy", f"http://me:{PASSWORD}@{proxy.address}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert (answer(kind, tmp_path, "proxy = false").output, proxy.methods) == ("up", [])
    assert (answer(kind, tmp_path, "").output, proxy.methods) == ("up", ["POST"])


def test_local_and_exempt_hosts_get_no_proxy_from_the_variables():
    variables = {"HTTPS_PROXY": "proxy.example.com:3128", "no_proxy": ".corp.example.com"}
    hosts = ["llm.example.com", "llm.corp.example.com", "127.0.0.1"]
    assert [proxy_for(f"https://{host}", variables) for host in hosts] == ["http://proxy.example.com:3128", None, None]


@pytest.mark.parametrize("end", ["", "/", "/v1", "/v1/", "/v1/messages"])
def test_a_base_url_may_end_with_the_start_of_the_path(end):
    assert endpoint(f"https://example.com/llm{end}?v=1", "/v1/messages") == "https://example.com/llm/v1/messages?v=1"


def load(folder, keys):
    text = f'[jobs.j]\nprompt = "p"\nbackends = ["a"]\n[backends.a]\nkind = "anthropic"\nmodel = "m"\n{keys}'
    (folder / "jobs.toml").write_text(text)
    return load_fleet(folder / "jobs.toml").jobs["j"]


@pytest.mark.parametrize(
    ("keys", "url", "key"),
    [
        ("", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
        ('headers.Authorization = "Bearer ${T}"', "https://api.anthropic.com", None),
        ('base_url = "https://example.com"', "https://example.com", None),
    ],
)
def test_only_anthropic_s_own_server_gets_its_key_unasked(tmp_path, keys, url, key):
    (backend,) = load(tmp_path, keys).backends
    assert (backend.base_url, backend.api_key_env) == (url, key)


def test_the_keys_survive_being_stored(tmp_path):
    job = load(tmp_path, "proxy = false\ncache = false\nthinking = 2000\nextra = { a = [1, 0.5, { b = true }] }")
    assert Job.model_validate_json(job.model_dump_json()) == job


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('proxy = "socks5://host"', "proxy: must be a URL"),
        ("proxy = true", "proxy: must be a URL"),
        ('headers = { "a b" = "c" }', "is not the name of an HTTP header"),
        ("extra.stream = false", "extra.stream: Headway sets this field itself"),
        ("extra.a = { b = 2027-01-01 }", "extra.a: JSON has no dates"),
        ("thinking = 100", 'thinking: must be "adaptive", "off", or a budget'),
        ("thinking = 2000\nmax_tokens = 2000", "thinking: counts toward max_tokens"),
        ('cache = "2h"', 'cache: must be "5m", "1h" or false'),
    ],
)
def test_a_mistake_is_named_with_its_key(tmp_path, keys, message):
    with pytest.raises(BadInput, match=r"backends\.a\.") as error:
        load(tmp_path, keys)
    assert message in str(error.value)
