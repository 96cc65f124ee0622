from contextlib import contextmanager

import pytest
from support.logs import codes

import autogen_lamport as lamport


@pytest.fixture
def run(log):
    """Afterwards the checker must agree with the guard."""
    with lamport.attach(log=log) as opened:
        yield opened
    assert codes(lamport.check(log))[: len(opened.findings)] == codes(opened)


@pytest.fixture
def refused(run):
    @contextmanager
    def refused(code, text):
        clocks = dict(run._journal.rules.clocks)
        with pytest.raises(lamport.ProtocolViolation, match=text) as caught:
            yield
        assert (caught.value.finding.code, caught.value.finding.refused) == (code, True)
        assert run._journal.rules.clocks == clocks

    return refused
