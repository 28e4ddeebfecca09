"""Noticing that the jobs file, or a prompt file that it names, has been saved."""

from pathlib import Path

from orchestrator.config.loader import Fleet, load_fleet

Stamp = tuple[int, int, int] | None


def stamp(path: Path) -> Stamp:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns


class FleetWatch:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded: dict[Path, Stamp] = {}
        self._last_seen: dict[Path, Stamp] = {}

    def load(self) -> Fleet:
        self._loaded = {}
        return load_fleet(self._path, lambda file: self._loaded.setdefault(file, stamp(file)))

    def changed(self) -> bool:
        """True once a change has stood still between two calls: a file that is half written can be valid."""
        before, self._last_seen = self._last_seen, {file: stamp(file) for file in self._loaded}
        return before == self._last_seen != self._loaded
