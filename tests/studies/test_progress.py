import sys

import numpy as np
import pytest

import bayesbandit as bb
from bayesbandit.inference import progress

LONG_WORK = {
    "replaying": lambda: bb.replay(bb.Bandit(2), np.arange(50) % 2, np.arange(50) % 2, 0.5),
    "narrowing": lambda: bb.gittins_table(bb.models.BetaBernoulli(), discount=0.5, pulls=1),
}


@pytest.mark.parametrize("title", LONG_WORK)
@pytest.mark.parametrize(("terminal", "delay"), [(True, 0), (True, 1e6), (False, 0)])
def test_a_bar_shows_only_for_long_work_on_a_terminal(title, terminal, delay, monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "DELAY", delay)
    LONG_WORK[title]()
    printed = capsys.readouterr()
    assert (title in printed.err) == (terminal and not delay)
    assert not printed.out
