"""Notices, as the delivery task claims and settles them."""

from typing import Literal

import msgspec

from orchestrator.core.notices import Notice
from orchestrator.store.client import Store, millis


def claim(store: Store, notice: str, token: str, patience: float) -> tuple[Notice, float] | None:
    """The notice and its age. If the try is not settled within `patience`, another is made."""
    if not (found := store.call("notice", id=notice, token=token, patience=millis(patience))):
        return None
    claimed = msgspec.json.decode(found[1], type=Notice)
    return claimed, (found[0] - claimed.created_at) / 1000


def settle(
    store: Store,
    notice: str,
    token: str,
    outcome: Literal["delivered", "pending", "failed"],
    error: str | None = None,
    delay: float = 0,
) -> None:
    store.call("notice", id=notice, token=token, outcome=outcome, error=error, delay=millis(delay))
