"""The store and the broker both reach each kind of server."""

import subprocess

import pytest

from tests.support.deployment import free_port
from tests.support.waiting import until

PASSWORD, ENCODED = "p@ss/w;rd", "p%40ss%2Fw%3Brd"


def server(site, *options):
    site.spawn("redis", "redis-server", *map(str, options), "--bind", "127.0.0.1", "--dir", site.folder)


def assert_runs_a_job(site):
    until(site.reachable, "Redis")
    site.write('jobs.j.command = "echo ran"')
    site.cli("apply")
    site.start("worker")
    assert site.json("run", "j", "--wait")["output"] == "ran\n"


def test_tls_with_a_password_and_only_with_a_trusted_certificate(deploy, tmp_path):
    port, cert, key = free_port(), tmp_path / "cert.pem", tmp_path / "key.pem"
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    subprocess.run([*make, "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key], check=True)
    url = f"rediss://:{ENCODED}@127.0.0.1:{port}/2"
    site = deploy(redis=False, HEADWAY_REDIS_URL=f"{url}?ssl_ca_certs={cert}")
    tls = ["--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"]
    server(site, "--port", 0, *tls, "--requirepass", PASSWORD)

    assert_runs_a_job(site)

    doubting = deploy(redis=False, HEADWAY_REDIS_URL=url)
    assert "certificate verify failed" in doubting.cli("runs", code=1).stderr
    with pytest.raises(Exception, match="certificate verify failed"):
        doubting.broker.app.send_task("any", retry=False)


def test_sentinel(deploy, tmp_path):
    master, sentinel = free_port(), free_port()
    (tmp_path / "sentinel.conf").write_text(
        f"sentinel monitor main 127.0.0.1 {master} 1\nsentinel auth-pass main {PASSWORD}\nrequirepass other\n"
    )
    url = f"sentinel://:{ENCODED}@127.0.0.1:{sentinel}/1?master_name=main&sentinel_password=other"
    site = deploy(redis=False, HEADWAY_REDIS_URL=url)
    server(site, "--port", master, "--requirepass", PASSWORD)
    server(site, tmp_path / "sentinel.conf", "--sentinel", "--port", sentinel)

    assert_runs_a_job(site)
