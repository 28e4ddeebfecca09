import pytest

from orchestrator.core.pace import Pace


def pace(*spells):
    return Pace(" ".join(spells).split())


def delay(found):
    assert not found.in_doubt
    return found.overdue


FAST = "0.5 " * 50
LOST_NOW_AND_THEN = ">8.5 0.5 0.5 "


@pytest.mark.parametrize(
    ("notes", "least", "most"),
    [
        ("", 45, 45),
        ("0.5 " * 7, 45, 45),
        ("0.5 " * 8, 8, 8),
        ("150", 300, 600),
        ("20 " * 200, 22, 30),
        (FAST * 4 + "100", 8, 8),
        ("0.5 0.5 0.5 60 " * 20, 66, 90),
    ],
)
def test_the_delay_is_well_beyond_what_is_usual(notes, least, most):
    assert least <= delay(pace(notes)) <= most


def test_a_new_jobs_call_that_was_outrun_is_left_to_run_the_next_time():
    assert pace(">45.5").in_doubt
    assert delay(pace(">45.5 !")) == 45


def test_calls_that_were_outrun_count_as_slow_once_one_proves_to_be():
    doubtful = FAST * 3 + LOST_NOW_AND_THEN * 4
    assert delay(pace(FAST * 3, LOST_NOW_AND_THEN * 3)) == 8
    assert pace(doubtful).in_doubt
    assert 60 < delay(pace(doubtful, "60")) < 90


def test_they_count_as_stalls_once_one_proves_to_be_and_more_are_borne():
    proved = FAST + LOST_NOW_AND_THEN * 4 + "! "
    assert delay(pace(proved, LOST_NOW_AND_THEN * 7)) == 8
    assert pace(proved, LOST_NOW_AND_THEN * 8).in_doubt


def test_an_outage_leaves_the_delay_as_it_was():
    assert delay(pace(FAST, ">8.5 " * 10, "0.5")) == 8
