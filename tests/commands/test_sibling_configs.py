"""Two configs in one folder each keep to their own trials and traces."""

import pytest

from git_evolve.store import upgrade
from support.project import behave
from support.samples import stored_traces

ROOT, SMALL = [], ["--config", "small.yaml"]


@pytest.fixture
def both(project):
    """Each has played a round, with a candidate of its own."""

    def play():
        text = (project.root / "evolve.yaml").read_text()
        project.commit({"small.yaml": text})
        project.will_propose(*(behave(solves=7, trace=f"by {name}") for name in ("root", "small")))
        project.evolve("run")
        project.evolve("run", *SMALL)

    return play


def covered(project, *flags):
    return project.json("forget", "--before", "now", "--dry-run", *flags)["trials"]


@pytest.mark.parametrize(("own", "other"), [(SMALL, ROOT), (ROOT, SMALL)])
@pytest.mark.parametrize(
    "chosen", [["--before", "now"], pytest.param(["--commit", "main"], marks=pytest.mark.slow)]
)
def test_forget_voids_only_its_own_configs_trials(project, both, own, other, chosen):
    both()
    before = covered(project, *other)

    assert project.json("forget", *chosen, *own)["trials"]

    assert covered(project, *other) == before > 0


@pytest.mark.parametrize(
    ("own", "gone", "kept"), [(SMALL, "small", "root"), (ROOT, "root", "small")]
)
@pytest.mark.parametrize("is_released", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_gc_deletes_only_its_own_configs_traces(
    project, both, monkeypatch, own, gone, kept, is_released
):
    with monkeypatch.context() as earlier:
        if is_released:  # releases filed both configs' trials under the folder's suffix
            earlier.setattr("git_evolve.project.setup_key.key_suffix", upgrade.released_suffix)
        both()

    project.evolve("gc", "--days", "0", *own)

    traces = stored_traces(project)
    assert f"by {kept}" in traces and f"by {gone}" not in traces


@pytest.mark.parametrize("own", [ROOT, SMALL])
def test_forget_tells_apart_what_a_release_filed_together(project, both, monkeypatch, own):
    with monkeypatch.context() as earlier:
        earlier.setattr("git_evolve.project.setup_key.key_suffix", upgrade.released_suffix)
        both()
    others_candidate = sum(c["agent"].get("trace") == "by root" for c in project.calls)

    assert covered(project, *own) == len(project.calls) - others_candidate
