"""One try at delivering a notice. It knows nothing of the run but its record, so it can never rerun one."""

import asyncio
import logging
import threading
from typing import Any

from pydantic import BaseModel

from orchestrator.config.results import NotifyTable
from orchestrator.core.notices import Notice, next_try
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.records import new_id
from orchestrator.core.text import one_line
from orchestrator.runtime import log
from orchestrator.runtime.recipient import TIMEOUT, Hopeless, Recipient
from orchestrator.store import notices
from orchestrator.store.client import Store
from orchestrator.tools.environment import Source
from orchestrator.tools.process import STOPPING, Guards


class _Config(BaseModel):
    notify: dict[str, NotifyTable]
    folder: str


class Courier:
    """One for a process. As with attempts, a thread talks to the store, and one event loop does the sending."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._environment = Source()
        self._guards = Guards()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="headway-courier", daemon=True).start()

    def deliver(self, notice_id: str) -> None:
        """Blocks until the try has ended and its end is on record."""
        token = new_id()
        if not (claimed := notices.claim(self._store, notice_id, token, TIMEOUT + STOPPING)):
            return
        notice, age = claimed
        about: dict[str, Any] = {
            "job": notice.job,
            "run": notice.run,
            "notice": notice.event,
            "to": notice.to,
            "tries": notice.tries,
        }
        try:
            asyncio.run_coroutine_threadsafe(self._send(notice), self._loop).result()
        except Failure as failure:
            error = one_line(failure.detail, 400)
            delay = None if isinstance(failure, Hopeless) else next_try(notice.tries, age, failure.retry_after)
            notices.settle(self._store, notice.id, token, "failed" if delay is None else "pending", error, delay or 0)
            log.event("not_delivered", logging.WARNING, detail=error, action="retry" if delay else "give up", **about)
        else:
            notices.settle(self._store, notice.id, token, "delivered")
            log.event("delivered", **about)

    async def _send(self, notice: Notice) -> None:
        config = _Config.model_validate_json(notice.config)
        if (table := config.notify.get(notice.to)) is None:
            raise Hopeless(Reason.SETUP, "the job no longer notifies this recipient")
        await Recipient(table, config.folder, self._environment.current(), self._guards).send(notice)
