"""The commands and probes of the files in deploy/, run as local processes with only hosts, ports and paths changed."""

import base64
import json
import os
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest
import redis
import yaml

from orchestrator.config.settings import Settings
from tests.support.deployment import BIN, Process, free_port
from tests.support.waiting import until

DEPLOY = Path(__file__).parents[2] / "deploy"
ROLES = ("beat", "monitor", "worker", "flower")
PASSWORD, LOGIN, KEY = secrets.token_hex(24), f"headway:{secrets.token_hex(12)}", secrets.token_hex(12)
HOOK = f"http://127.0.0.1/{secrets.token_hex(12)}"
MANUAL = (DEPLOY.parent / "docs" / "containers-and-services.md").read_text()

# The files that the operator writes.
ENV_FILES = {
    ".env": {"REDIS_PASSWORD": PASSWORD, "HEADWAY_FLOWER_AUTH": LOGIN},
    "worker.env": {"LLM_KEY": KEY},
    "notify.env": {"OPS_WEBHOOK": HOOK},
    "/etc/headway/redis.env": {"REDISCLI_AUTH": PASSWORD},
    "/etc/headway/headway.env": dict(
        re.findall(r'echo "(\w+)=(.*)" >>? headway.env', MANUAL.replace("$password", PASSWORD))
    ),
    "/etc/headway/notify.env": {"OPS_WEBHOOK": HOOK},
    "/etc/headway/flower.env": {"HEADWAY_FLOWER_AUTH": LOGIN},
    "/etc/headway/worker.env": {"LLM_KEY": KEY},
}
HELD_JOB = """
[jobs.held]
command = "touch started; until [ -e go ]; do sleep 0.02; done; printf %s $KEY > key"
env = { KEY = "${LLM_KEY}" }
"""


@dataclass
class Service:
    argv: list[str]
    env: dict[str, str]
    probes: set[tuple[str, ...] | int] = field(default_factory=set)  # commands, and TCP ports
    mounts: dict[str, Path | None] = field(default_factory=dict)  # each with its source in deploy/, if any
    stop_timeout: int | None = None


def dockerfile(instruction):
    return re.search(rf"^{instruction} (.*)", (DEPLOY / "Dockerfile").read_text().replace("\\\n", ""), re.M)[1]


def in_image(service, entrypoint):
    if entrypoint:
        service.argv = entrypoint + service.argv
    else:
        service.argv = json.loads(dockerfile("ENTRYPOINT")) + service.argv
        service.env = dict(pair.split("=") for pair in dockerfile("ENV").split()) | service.env
    return service


def compose():
    def interpolate(found):
        return ENV_FILES[".env"][found[1]] if found[2] == "?" else ENV_FILES[".env"].get(found[1], found[3])

    text = re.sub(r"\$\{(\w+):([?-])(.*?)}", interpolate, (DEPLOY / "compose.yaml").read_text())
    services = {}
    for name, spec in yaml.safe_load(text)["services"].items():
        env = {key: value for file in spec.get("env_file", []) for key, value in ENV_FILES[file].items()}
        service = Service(spec["command"], env | {key: value or "" for key, value in spec["environment"].items()})
        if "healthcheck" in spec:
            form, *command = spec["healthcheck"]["test"]
            assert form == "CMD"
            service.probes.add(tuple(command))
        for source, target, *_ in (volume.split(":") for volume in spec.get("volumes", [])):
            service.mounts[target] = DEPLOY / source if source.startswith("./") else None
        service.stop_timeout = int(spec.get("stop_grace_period", "10s").removesuffix("s"))
        services[name] = in_image(service, spec.get("entrypoint"))
    return services


def kustomization():
    return yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())


def pods():
    for file in kustomization()["resources"]:
        for document in yaml.safe_load_all((DEPLOY / file).read_text()):
            if document["kind"] in ("Deployment", "StatefulSet"):
                yield document["spec"]["template"]["spec"]


def container_env(container):
    held = {secret["name"]: ENV_FILES[secret["envs"][0]] for secret in kustomization()["secretGenerator"]}
    env = {}
    for source in container.get("envFrom", []):
        env |= held[source["secretRef"]["name"]]
    for variable in container["env"]:
        if "value" in variable:
            env[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], variable["value"])
            continue
        wanted = variable["valueFrom"]["secretKeyRef"]
        if wanted["key"] in held[wanted["name"]] or not wanted.get("optional"):
            env[variable["name"]] = held[wanted["name"]][wanted["key"]]
    return env


def kubernetes():
    config_maps = {made["name"]: made["files"] for made in kustomization()["configMapGenerator"]}
    services = {}
    for pod in pods():
        files = {each["name"]: config_maps[each["configMap"]["name"]] for each in pod["volumes"] if "configMap" in each}
        for container in pod.get("initContainers", []) + pod["containers"]:
            service = Service(container["args"], container_env(container))
            for probe in (value for key, value in container.items() if key.endswith("Probe")):
                service.probes.add(tuple(probe["exec"]["command"]) if "exec" in probe else probe["tcpSocket"]["port"])
            for mount in container["volumeMounts"]:
                service.mounts[mount["mountPath"]] = None
                for file in files.get(mount["name"], []):
                    service.mounts[f"{mount['mountPath']}/{Path(file).name}"] = DEPLOY / file
            service.stop_timeout = pod.get("terminationGracePeriodSeconds", 30)
            services[container["name"]] = in_image(service, container.get("command"))
    return services


def unit(name, key):
    return re.findall(rf"^{key}=(.*)", (DEPLOY / "systemd" / f"headway-{name}.service").read_text(), re.M)


def systemd():
    services = {}
    for name in ("redis", "apply", *ROLES):
        env = {"HOME": "/var/lib/headway"} if unit(name, "User") else {}  # systemd sets it from the account
        env |= dict(pair.split("=", 1) for pair in unit(name, "Environment"))
        for file in unit(name, "EnvironmentFile"):
            env |= ENV_FILES.get(file[1:], {}) if file.startswith("-") else ENV_FILES[file]
        services[name] = Service(shlex.split(*unit(name, "ExecStart")), env)
        services[name].mounts = {f"/var/lib/{folder}": None for folder in unit(name, "StateDirectory")}
        services[name].stop_timeout = int((unit(name, "TimeoutStopSec") or ["90s"])[0].removesuffix("s"))
    # What the operator copies onto the host.
    services["redis"].mounts["/opt/headway/redis.sh"] = DEPLOY / "redis.sh"
    for name in ("apply", "worker"):
        services[name].mounts["/srv/headway"] = DEPLOY / "jobs"
    return services


each_platform = pytest.mark.parametrize("platform", [compose, kubernetes, systemd])


class Host:
    """Stands in for the supervisor. Each service has a root folder of its own, and they share the jobs folder."""

    def __init__(self, folder, services):
        self.folder, self.services, self.processes = folder, services, []
        self.redis, self.flower, self.metrics = free_port(), free_port(), free_port()
        self.jobs = folder / "jobs"
        self.jobs.mkdir()
        config = services["apply"].env["HEADWAY_CONFIG"]
        self.jobs_mount = str(Path(config).parent)
        mounts = services["apply"].mounts
        source = mounts.get(config) or mounts[self.jobs_mount] / Path(config).name
        (self.jobs / Path(config).name).write_text(source.read_text() + HELD_JOB)

    def local(self, name, word):
        if word.startswith("/opt/headway/bin"):
            return word.replace("/opt/headway/bin", str(BIN)).replace("$PATH", os.environ["PATH"])
        if word.startswith(self.jobs_mount):
            return word.replace(self.jobs_mount, str(self.jobs))
        if source := self.services[name].mounts.get(word):
            return str(source)
        if word.startswith("/") and word != "/bin/sh":
            return f"{self.folder / name}{word}"
        ports = {"6379": self.redis, "6380": self.redis, "5555": self.flower, "9808": self.metrics}
        word = re.sub(r"^0\.0\.0\.0$|(?<=@)(headway-)?redis(?=:)", "127.0.0.1", word)
        return re.sub(rf"\b({'|'.join(ports)})\b", lambda found: str(ports[found[1]]), word)

    def start(self, name, argv=None):
        service = self.services[name]
        for target in service.mounts:
            Path(f"{self.folder / name}{target}").mkdir(parents=True, exist_ok=True)
        argv = [self.local(name, word) for word in argv or service.argv]
        if argv[:2] == ["tini", "--"] and not shutil.which("tini"):
            del argv[:2]
        env = {"PATH": os.environ["PATH"]} | {key: self.local(name, value) for key, value in service.env.items()}
        (self.folder / name).mkdir(exist_ok=True)
        log = self.folder / f"{name}-{len(self.processes)}.log"
        self.processes.append(Process(argv, log, cwd=self.folder / name, env=env))
        return self.processes[-1]

    def passes(self, name, probe):
        if isinstance(probe, int):
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", int(self.local(name, str(probe))))) == 0
        return self.start(name, probe).wait() == 0

    def verdicts(self, *names):
        return {self.passes(name, probe) for name in names for probe in self.services[name].probes}

    def everything(self):
        found = []
        for process in self.processes:
            if process.poll() is None:
                found += [root := psutil.Process(process.pid), *root.children(recursive=True)]
        return found

    def close(self):
        for process in self.everything():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self.processes:
            process.wait()
            print(f"--- {process.log_file.name}\n{process.log[-3000:]}")


@pytest.fixture
def host(platform, tmp_path):
    made = Host(tmp_path, platform())
    yield made
    made.close()


def fetch(port, path, login=None):
    """The status and the body. The status is None while nothing listens."""
    headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
    try:
        with urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except urllib.error.URLError:
        return None, ""


def arguments(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            yield from process.cmdline()


@each_platform
def test_the_commands_make_a_deployment_that_passes_its_probes_drains_and_survives_a_redis_crash(host, deploy):
    server = host.start("redis").logged("Ready to accept")
    site = deploy(redis=False, HEADWAY_REDIS_URL=f"redis://:{PASSWORD}@127.0.0.1:{host.redis}/0")
    with pytest.raises(redis.AuthenticationError), redis.Redis("127.0.0.1", host.redis, retry=None) as stranger:
        stranger.ping()
    durable = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
    assert {name: site.store.client.config_get(name)[name] for name in durable} == durable
    assert True not in host.verdicts("worker", "flower"), "a probe passes before its process has started"

    assert host.start("apply").wait() == 0
    started = {role: host.start(role) for role in ROLES}
    run = site.begin("held")
    until((host.jobs / "started").exists, "the job to start in the jobs folder")
    until(lambda: fetch(host.metrics, "/healthz")[0] == 200, "the whole-path check")
    until(lambda: fetch(host.flower, "/api/tasks", LOGIN)[0] == 200, "Flower")
    assert fetch(host.flower, "/api/tasks")[0] == 401
    assert False not in host.verdicts("redis", "beat", "monitor", "flower")
    assert not re.search(f"{PASSWORD}|{LOGIN}|{KEY}", " ".join(arguments(host.everything())))
    watched = set(re.findall(r"headway_\w+", (DEPLOY / "prometheus" / "alerts.yml").read_text()))
    assert watched <= set(re.findall(r"headway_\w+", fetch(host.metrics, "/metrics")[1]))

    started["worker"].terminate()
    unserved = 'headway_queue_workers{queue="default"} 0'
    until(lambda: unserved in fetch(host.metrics, "/metrics")[1], "the worker to stop taking work")
    assert False not in host.verdicts("worker"), "a draining worker fails its probe"
    (host.jobs / "go").touch()
    assert started["worker"].wait(30) == 0
    assert (host.jobs / "key").read_text() == KEY

    server.crash()
    assert True not in host.verdicts("redis")
    host.start("redis").logged("Ready to accept")
    assert site.ended(run).state == "succeeded"
    assert not re.search(f"{PASSWORD}|{LOGIN}|{KEY}", "".join(process.log for process in host.processes))


@each_platform
def test_secrets_reach_only_who_needs_them_and_a_worker_has_its_folder_and_time_to_stop(platform):
    services = platform()
    worker = services["worker"]

    assert {name for name, service in services.items() if KEY in service.env.values()} == {"worker"}
    assert {name for name, service in services.items() if LOGIN in service.env.values()} == {"flower"}
    assert {name for name, service in services.items() if HOOK in service.env.values()} == {"worker", "monitor"}
    assert PASSWORD not in str([(service.argv, service.probes) for service in services.values()])
    assert str(Path(services["apply"].env["HEADWAY_CONFIG"]).parent) in worker.mounts
    grace = Settings(shutdown_grace=worker.env["HEADWAY_SHUTDOWN_GRACE"]).shutdown_grace
    assert worker.stop_timeout >= grace + 10
    argv = services["redis"].argv
    assert argv[argv.index("--dir") + 1] in services["redis"].mounts


@pytest.mark.parametrize("platform", [compose, kubernetes])
def test_each_container_that_stays_has_a_probe_of_its_own_role(platform):
    services = platform()

    assert {name for name, service in services.items() if service.probes} == {"redis", *ROLES}
    for role in ("beat", "monitor", "worker"):
        assert services[role].probes == {("headway", "health", "--live", role)}


def test_the_manuals_systemd_run_line_has_the_workers_paths_and_keys():
    [line] = re.findall(r"^systemd-run .*", MANUAL.replace("\\\n", ""), re.M)
    env = {
        key: value for file in re.findall(r"EnvironmentFile=-?(\S+)", line) for key, value in ENV_FILES[file].items()
    }

    assert env.keys() == {"HEADWAY_REDIS_URL", "HEADWAY_CONFIG", "HEADWAY_HOME", "LLM_KEY", "OPS_WEBHOOK"}
    assert env.items() <= systemd()["worker"].env.items()


@pytest.mark.parametrize("role", ["worker", "monitor"])
def test_a_unit_that_runs_the_operators_commands_lets_sudo_and_a_mailer_work(role):
    assert unit(role, "NoNewPrivileges") == unit(role, "DynamicUser") == []
    assert unit(role, "ProtectSystem") != ["strict"]


def test_what_only_a_supervisor_enforces():
    assert re.fullmatch(r"[1-9]\d*:\d+", dockerfile("USER")), "runAsNonRoot needs a number"
    assert json.loads(dockerfile("ENTRYPOINT"))[:2] == ["tini", "--"], "an option could send TERM to the whole group"
    assert unit("worker", "KillMode") == ["mixed"]
    assert {(pod["enableServiceLinks"], pod["securityContext"]["runAsNonRoot"]) for pod in pods()} == {(False, True)}
    for name, service in kubernetes().items():
        if name != "redis":  # the root is read-only
            assert str(Path(service.env["HEADWAY_HOME"]).parent) in service.mounts
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    assert {port.split(":")[0] for spec in services.values() for port in spec.get("ports", [])} == {"127.0.0.1"}


@pytest.mark.parametrize("password", ["", "two words", "a/b"])
def test_redis_does_not_start_without_a_password_that_fits_in_a_url(password):
    argv = ["sh", DEPLOY / "redis.sh", "--bind", "127.0.0.1", "--port", str(free_port())]
    done = subprocess.run(
        argv, env=os.environ | {"REDISCLI_AUTH": password}, capture_output=True, text=True, timeout=10
    )

    assert done.returncode == 2
    assert "password must be set" in done.stderr
