"""What users stored with a release opens whole, goes on, and is not paid for again."""

import pytest

from support.project import fixing
from support.releases import RELEASES, decisions, open_stored, paid, readings

BUNDLES = [bundle for release in RELEASES for bundle in sorted(release.glob("*.bundle"))]
each_bundle = pytest.mark.parametrize("bundle", BUNDLES, ids=lambda p: f"{p.parent.name}-{p.stem}")


def as_released(today, released):
    """Without the keys that have been added since."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {key: as_released(today[key], released[key]) for key in released if key in today}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(as_released, today, released))
    return today


def accepted(rows):
    return {number for number, verdict, *_ in rows if verdict == "accepted"}


@each_bundle
def test_it_reads_as_it_did(project, monkeypatch, bundle):
    released = open_stored(project, monkeypatch, bundle)["readings"]

    assert as_released(readings(project), released) == released


@each_bundle
def test_it_goes_on_as_it_would_have_and_pays_for_no_stored_trial(project, monkeypatch, bundle):
    stored = open_stored(project, monkeypatch, bundle)
    before = accepted(decisions(project))

    for command in stored["goes_on_with"]:
        project.evolve(*command)

    if bundle.stem == "default":  # its waiting edits now wait for the end of the budget
        project.evolve("run")
        assert accepted(decisions(project)) >= before
        tested = {e["candidate"] for e in project.log() if "that no proposer saw" in e["reason"]}
        assert tested >= {3, 5}
    else:
        assert decisions(project) == stored["then"]
    assert project.calls
    assert set(paid(project.calls)) & set(stored["paid"].split()) == set()


def test_the_stored_runs_open_whole(finished):
    status = finished.json("status")
    verdicts = {(entry["run"], entry["candidate"]): entry["verdict"] for entry in finished.log()}

    assert status["incumbent"] == finished.git("rev-parse", "evolve/main")
    assert (status["spent"]["rollouts"], status["spent"]["usd"]) == (615, 155.35)
    assert status["verdicts"] == {"accepted": 2, "rejected": 1, "screened": 1, "pending": 1}
    assert (len(verdicts), verdicts["early", 1], verdicts[None, None]) == (
        18,
        "accepted",
        "accepted",
    )
    assert [row["label"] for row in finished.lines("pattern", "list")] == [
        "The tool timed out",
        "Skipped the second page",
        "Forgot the time zone",
    ]


def test_a_stored_run_goes_on_and_pays_for_none_of_its_trials_again(finished):
    old, note = finished.git("rev-parse", "evolve/early"), finished.note("evolve/early")
    finished.will_propose(fixing("late", range(32, 44)))

    finished.evolve("run", "--name", "early", "--rounds", "1")

    assert finished.git("rev-parse", "evolve/early~") == old
    assert finished.note(old) == note
    assert len(finished.calls) == 88
    assert all("fixes_late" in call["agent"] for call in finished.calls)
