"""An outage gets two log lines, however many calls fail during it."""

import logging

from orchestrator.runtime import log


class OutageLog:
    def __init__(self) -> None:
        self._ongoing = False

    def ongoing(self, error: Exception) -> None:
        if not self._ongoing:
            log.event("store_unavailable", logging.WARNING, detail=error, action="keep trying")
        self._ongoing = True

    def over(self) -> None:
        if self._ongoing:
            log.event("store_available")
        self._ongoing = False
