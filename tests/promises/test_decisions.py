"""A published method decides as it did in its release, given the same edits and the same luck."""

import json

import pytest

from support.releases import RELEASES, play_seeded

DECIDED = json.loads((RELEASES[-1] / "decisions.json").read_text())
del DECIDED["default"]  # it stands for the best method that we have, which has changed since
QUICK = ("rrsi", "activesaddler")


@pytest.mark.parametrize(
    "policy", [pytest.param(p, marks=[] if p in QUICK else pytest.mark.slow) for p in DECIDED]
)
def test_a_seeded_run(project, monkeypatch, policy):
    assert play_seeded(project, monkeypatch, policy) == DECIDED[policy]
