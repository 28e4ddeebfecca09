from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.printed import Printed
from orchestrator.core.secrets import Redactor


@given(st.sets(st.integers(1, 60)))
def test_no_cut_of_the_output_splits_a_secret_a_character_or_a_line_s_end(cuts):
    data = "ssk-sk-secret-1 é😀\r\nsk-secret-2sk-secret-1 sk-sec".encode()
    printed, pieces = Printed(Redactor({"sk-secret-1": "${ONE}", "sk-secret-2": "${TWO}"})), []
    for start, end in pairwise([0, *sorted(cuts), None]):
        printed.add(data[start:end])
        pieces.append(printed.take_piece() or "")
    whole = printed.finish()

    assert whole == "ssk-${ONE} é😀\r\n${TWO}${ONE} sk-sec"
    assert "".join(pieces) + (printed.take_piece() or "") == whole
    assert not any(piece.endswith("\r") for piece in pieces)


def test_a_secret_that_holds_another_is_hidden_whole_wherever_it_is_cut():
    url = "https://me:password@host/private-path"
    data = f"{url} password".encode()
    for cut in range(len(data)):
        printed = Printed(Redactor({url: "${URL}", "password": "${PASSWORD}", "password-two": "${TWO}"}))
        printed.add(data[:cut])
        printed.add(data[cut:])
        assert printed.finish() == "${URL} ${PASSWORD}"
