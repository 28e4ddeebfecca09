"""The command line of each process that Headway is made of."""

import os
import re
import secrets
import shutil
import socket
import sys
from dataclasses import dataclass, field
from typing import NoReturn

from orchestrator.config.queues import DEFAULT_QUEUE, MONITOR_QUEUE, QUEUE_NAME
from orchestrator.config.settings import Settings
from orchestrator.errors import BadInput, HeadwayError

FLOWER_HOST = "127.0.0.1"
# -P keeps the working directory off the import path, where a user's own tasks.py would win over ours.
TASKS_COMMAND = (sys.executable, "-P", "-m", "tasks")
_INSTALL_REDIS = {
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install valkey",
    "pacman": "sudo pacman -S valkey",
    "apk": "sudo apk add redis",
    "brew": "brew install redis",
}


@dataclass(frozen=True)
class Role:
    name: str
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    inherits: bool = True

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | self.env if self.inherits else self.env

    def become(self) -> NoReturn:
        sys.stdout.flush()
        os.execve(self.argv[0], self.argv, self.environment)


def _celery(name: str, *words: str, **env: str) -> Role:
    return Role(name, [*TASKS_COMMAND, *words], env)


def _consumer(role: str, name: str | None, queues: str, concurrency: int | None, **env: str) -> Role:
    node = f"--hostname={name or f'{role}-{os.getpid()}'}"
    threads = [f"--concurrency={concurrency}"] if concurrency else []
    named = node if "@" in node else f"{node}@%h"
    return _celery(role, "worker", named, f"--queues={queues}", *threads, "--without-mingle", "--without-gossip", **env)


def worker(name: str | None = None, queues: str = DEFAULT_QUEUE, concurrency: int | None = None) -> Role:
    names = [queue.strip() for queue in queues.split(",")]
    if not all(re.fullmatch(QUEUE_NAME, queue) for queue in names):
        raise BadInput(f"--queues: {queues!r} is not a list of queues, such as default,gpu")
    # Each attempt has a thread, and glibc would come to keep some 80 kB of freed memory for each. A later setting wins.
    tunables = ":".join(filter(None, ("glibc.malloc.tcache_count=0", os.environ.get("GLIBC_TUNABLES"))))
    return _consumer("worker", name, ",".join(names), concurrency, GLIBC_TUNABLES=tunables)


def monitor(name: str | None = None) -> Role:
    return _consumer("monitor", name, MONITOR_QUEUE, 4)


def beat() -> Role:
    return _celery("beat", "beat")


def flower(settings: Settings, host: str = FLOWER_HOST) -> Role:
    try:
        socket.create_server((host, settings.flower_port)).close()
    except OSError as error:
        raise HeadwayError(
            f"Flower cannot listen on {host}:{settings.flower_port} ({os.strerror(error.errno or 0)}); "
            "set HEADWAY_FLOWER_PORT to a free port"
        ) from None
    return _celery(
        "flower",
        "flower",
        f"--address={host}",
        f"--port={settings.flower_port}",
        "--persistent",
        f"--db={settings.private_home() / 'flower.db'}",
        "--state_save_interval=120000",  # a full history takes a quarter of a second to save
        "--max_tasks=5000",  # each holds about 8 kB
        "--tasks_columns=name,uuid,state,result,args,received,runtime,worker",
        "--purge_offline_workers=600",
        "--logging=none",
        FLOWER_BASIC_AUTH=flower_login(settings),  # not an argument, which every user of the host could read
    )


def flower_login(settings: Settings) -> str:
    if settings.flower_auth:
        return settings.flower_auth.get_secret_value()
    file = settings.private_home() / "flower-login"
    if not (file.exists() and file.stat().st_size):
        file.touch(mode=0o600)
        file.write_text(f"headway:{secrets.token_hex(12)}\n")
    return file.read_text().strip()


def redis_server(settings: Settings) -> Role:
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        commands = [command for manager, command in _INSTALL_REDIS.items() if shutil.which(manager)]
        how = " or ".join(f"`{command}`" for command in commands or (_INSTALL_REDIS["apt-get"], _INSTALL_REDIS["brew"]))
        raise HeadwayError(
            f"redis-server is not installed. Install it with {how}, or set HEADWAY_REDIS_URL to a server of "
            "your own. `headway try JOB` needs neither."
        )
    data = settings.private_home() / "redis"
    data.mkdir(exist_ok=True)
    options = {
        "port": "0",
        "unixsocket": str(settings.embedded_socket()),
        "unixsocketperm": "600",
        "dir": str(data),
        "logfile": "redis.log",
        "loglevel": "warning",
        "save": "",
        "appendonly": "yes",
        "appendfsync": "always",  # a start that was recorded and then forgotten would run twice
        "aof-use-rdb-preamble": "no",  # so that Redis and Valkey can read each other's data
    }
    return Role("redis", [program, *(word for name, value in options.items() for word in (f"--{name}", value))])
