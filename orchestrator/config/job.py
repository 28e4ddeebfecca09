"""A job with everything that it refers to filled in. This is what Redis stores and workers run."""

from pydantic import BaseModel

from orchestrator.config.limits import Chosen
from orchestrator.config.schedule import Schedule
from orchestrator.config.schema import Failover, Overlap, ToolTable

COMMAND = "command"


class Backend(BaseModel, frozen=True, defer_build=True):
    """One step of a job's failover order. A command job has a single one, of kind `command`."""

    name: str
    kind: str
    retries: int
    limits: Chosen
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    executable: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}


class Job(BaseModel, frozen=True, defer_build=True):
    name: str
    enabled: bool
    schedule: Schedule | None
    overlap: Overlap
    catch_up: float
    lane: str
    queue: str
    folder: str  # the jobs file's: relative programs of tools and backends are found from here
    workdir: str
    env: dict[str, str]
    command: tuple[str, ...]
    prompt: str
    shell: bool
    tools: dict[str, ToolTable]
    backends: tuple[Backend, ...]
    failover: Failover

    def backend(self, name: str) -> Backend:
        return next(backend for backend in self.backends if backend.name == name)

    def texts_with_variables(self, backend: Backend) -> list[str]:
        """The values in which `${NAME}` is replaced when the job runs on this backend."""
        texts = [backend.base_url, backend.model, backend.executable, *backend.args, *(self.env | backend.env).values()]
        return [text for text in texts if text]
