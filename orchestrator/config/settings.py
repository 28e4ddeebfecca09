"""Settings of one host, from the environment or `.env`."""

import hashlib
import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from orchestrator.config.durations import Duration, DurationOrZero
from orchestrator.config.problems import AnyCase, explain
from orchestrator.config.redis_url import RedisAddress, parse_redis_url
from orchestrator.errors import BadInput, HeadwayError

ENV_FILE = Path(".env")
ENCODING = "utf-8-sig"
COOL_DOWN = 60.0
LONGEST_SOCKET_PATH = 100  # the kernel takes 107 bytes on Linux and 103 on macOS

Port = Annotated[int, Field(ge=1, le=65535)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="HEADWAY_",
        env_file=ENV_FILE,
        env_file_encoding=ENCODING,
        env_ignore_empty=True,
        extra="ignore",
    )

    config: Path = Path("headway.toml")
    home: Path = Path(".headway")
    redis_url: SecretStr | None = None
    flower_port: Port = 5555
    flower_auth: SecretStr | None = None
    lease: Annotated[Duration, Field(ge=0.5)] = 10.0
    monitor_interval: Annotated[Duration, Field(ge=0.05)] = 1.0
    shutdown_grace: DurationOrZero = 20.0
    cool_down: Duration = COOL_DOWN
    keep_runs: Annotated[int, Field(ge=1)] = 1000
    keep_for: Duration = 30 * 86400.0
    metrics_port: Port | None = None
    metrics_host: str = "127.0.0.1"
    deadman_url: SecretStr | None = None
    deadman_interval: Annotated[Duration, Field(ge=1)] = 60.0
    log_format: Annotated[Literal["text", "json"], AnyCase] = "text"

    @field_validator("config", "home")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("redis_url")
    @classmethod
    def _usable_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None:
            parse_redis_url(url.get_secret_value())
        return url

    @field_validator("flower_auth")
    @classmethod
    def _user_and_password(cls, auth: SecretStr | None) -> SecretStr | None:
        # Flower splits this value at commas, into several logins.
        if auth is not None and not re.fullmatch(r"[^:,]+:[^,]+", auth.get_secret_value()):
            raise ValueError("must be user:password, without a comma")
        return auth

    @field_validator("deadman_url")
    @classmethod
    def _web_address(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not re.fullmatch(r"https?://[!-~]+", url.get_secret_value()):
            raise ValueError("must be an http:// or https:// URL")
        return url

    def private_home(self) -> Path:
        """The state folder, made on first use and readable by its owner alone."""
        if not self.home.exists():
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.home / ".gitignore").write_text("*\n")
        if self.home.stat().st_uid == os.getuid():  # a mounted volume may belong to someone else
            self.home.chmod(0o700)
        return self.home

    def embedded_socket(self) -> Path:
        """Where the embedded server listens: in the state folder, unless that path is too long."""
        socket = self.home.resolve() / "redis.sock"
        if len(bytes(socket)) <= LONGEST_SOCKET_PATH:
            return socket
        folder = Path(f"/tmp/headway-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        # Whoever listens on this socket can hand the workers commands to run.
        if found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise HeadwayError(f"{folder} is not private to you; remove it, or set a shorter HEADWAY_HOME")
        return folder / f"{hashlib.sha256(bytes(socket)).hexdigest()[:16]}.sock"

    def redis(self) -> RedisAddress:
        if self.redis_url is None:
            return parse_redis_url(f"unix://{quote(str(self.embedded_socket()))}")
        return parse_redis_url(self.redis_url.get_secret_value())


def _check_env_file() -> None:
    """A line that is skipped, or a setting that is misspelt, would quietly leave the default in force."""
    known = {f"headway_{name}" for name in Settings.model_fields}
    with ENV_FILE.open(encoding=ENCODING) as file:
        for binding in parse_stream(file):
            text, name = binding.original.string, (binding.key or "").lower()
            blank_before = text.removesuffix(text.lstrip()).count("\n")
            where = f"{ENV_FILE}, line {binding.original.line + blank_before}"
            if binding.error:
                raise BadInput(f"{where}: cannot be read; write NAME=value, and close any quote")
            if name.startswith("headway_") and name not in known and (meant := get_close_matches(name, known, 1, 0.85)):
                raise BadInput(f"{where}: {binding.key} is not a setting; did you mean {meant[0].upper()}?")


def load_settings() -> Settings:
    try:
        if ENV_FILE.is_file():
            _check_env_file()
        return Settings()
    except ValidationError as error:
        lines = [f"HEADWAY_{str(place[0]).upper()}: {message}" for place, message in explain(error)]
        raise BadInput("\n".join(lines)) from None
    except UnicodeDecodeError:
        raise BadInput(f"{ENV_FILE} is not UTF-8 text; save it as UTF-8") from None


def worker_environment() -> dict[str, str]:
    """Where keys and `${NAME}` values come from: the process's environment, over `.env`."""
    from_file = dotenv_values(ENV_FILE, encoding=ENCODING)
    return {name: value for name, value in from_file.items() if value is not None} | dict(os.environ)
