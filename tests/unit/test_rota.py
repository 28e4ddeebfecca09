import threading

from orchestrator.runtime import rota
from tests.support.waiting import until


def test_chores_take_turns_and_one_that_was_withdrawn_gets_no_more(monkeypatch):
    monkeypatch.setattr(rota, "INTERVAL", 0.001)
    chores, turns = rota.Rota(), []
    with chores.including(lambda: turns.append("a")):
        with chores.including(lambda: turns.append("b")):
            threading.Thread(target=chores.run, daemon=True).start()
            until(lambda: len(turns) >= 4)
        withdrawn_at = len(turns)
        until(lambda: len(turns) >= withdrawn_at + 3)

    assert turns[:4] == list("abab")
    assert set(turns[withdrawn_at:]) == {"a"}
