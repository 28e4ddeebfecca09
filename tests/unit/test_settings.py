import ssl

import pytest

from orchestrator.config.redis_url import parse_redis_url
from orchestrator.config.settings import load_settings, worker_environment
from orchestrator.errors import BadInput


def test_a_dotenv_from_windows_gives_settings_and_keys_and_yields_to_the_environment(tmp_path, monkeypatch):
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfHEADWAY_LEASE = 1m\r\nexport KEY="k"\r\nOTHER=file\r\n')
    monkeypatch.setenv("OTHER", "process")

    assert load_settings().lease == 60
    assert [worker_environment()[name] for name in ("KEY", "OTHER")] == ["k", "process"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("HEADWAY_LEASE", "long", "is not a duration"),
        ("HEADWAY_FLOWER_AUTH", "hunter2", "must be user:password"),
        ("HEADWAY_REDIS_URL", "http://:hunter2@host", "must start with redis://"),
        ("HEADWAY_REDIS_URL", "redis://:hunter2/x@host", "percent-encode"),
        ("HEADWAY_REDIS_URL", "rediss://:hunter2@host?ssl_cert_reqs=none", "unknown option"),
        ("HEADWAY_REDIS_URL", "sentinel://:hunter2@host", "must name the master"),
    ],
)
def test_a_bad_setting_is_named_without_its_password(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(BadInput, match=f"{name}: .*{message}") as error:
        load_settings()
    assert "hunter2" not in str(error.value)


def test_a_bare_tls_url_verifies_the_certificate():
    assert parse_redis_url("rediss://host").tls == {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}


@pytest.mark.parametrize(
    ("line", "message"),
    [("HEADWAY_REDIS_ULR=x", "did you mean HEADWAY_REDIS_URL"), ('HEADWAY_LEASE="5s', "cannot be read")],
)
def test_a_line_of_dotenv_that_would_have_no_effect_is_refused(tmp_path, line, message):
    (tmp_path / ".env").write_text(f"A=1\n\n{line}\n")
    with pytest.raises(BadInput, match=f".env, line 3: .*{message}"):
        load_settings()
