"""A stored trial is reused for as long as what the runner was given, and what it loaded, stays."""

import hashlib
import json
import os
import sys

import pytest

from support.project import HERE, ROOT, allow_writing, behave, wait_until
from support.releases import open_stored

KEYS = ("sk-ant-api03-" + "aB3" * 12, "sk-ant-api03-" + "Zx9" * 12)
SCRIPTED = (HERE / "runner.py").read_text()


def review(project):
    """The number of rollouts that it paid for, and what it said."""
    before = len(project.calls)
    said = project.call("review", "better", "--base", "main")
    assert said.returncode in (0, 1), said.stderr
    return len(project.calls) - before, said.stderr


def pays(project):
    return review(project)[0] > 0


def prepare(project, prelude="", files=None, **runner):
    """`prelude` runs before the scripted runner."""
    ignored = {".gitignore": ".env\nlocal/\n", "README.md": "An agent.\n"}
    project.write({"evals/run.py": f"{prelude}\n{SCRIPTED}"} | ignored | (files or {}))
    env = [*project.config["runner"]["env"], *runner.pop("env", ())]
    project.configure(runner=runner | {"env": env}, policy={"gate": {"trials": 1}})
    project.branch("better", {"agent/behaviour.json": '{"solves": 9}'})


def test_a_new_model_is_measured_anew_and_the_old_one_keeps_its_trials(project, monkeypatch):
    monkeypatch.setenv("MODEL", "small-model")
    prepare(project, env=["MODEL"])
    assert pays(project)

    monkeypatch.setenv("MODEL", "large-model")
    paid, said = review(project)
    monkeypatch.setenv("MODEL", "small-model")

    assert paid and "MODEL" in said
    assert not pays(project)
    stored = project.every_object()
    for value in ("small-model", "large-model"):
        assert value not in stored and hashlib.sha256(value.encode()).hexdigest()[:8] not in stored


SETTINGS = {
    "APP_TEMPERATURE": ("0", "1"),
    "APP_MAX_TOKEN": ("100", "200"),
    "APP_SORT_KEY": ("publication", "relevance"),
    "APP_DB": ("postgres://me:pw@one/db", "postgres://me:pw@two/db"),
    "APP_USE_AUTH": ("true", "false"),
    "TZ": ("UTC", "Asia/Tokyo"),
}
NOT_SETTINGS = {
    "APP_OTHER_DB": ("postgres://me:old@one/db", "postgres://me:new@one/db"),
    "APP_API_KEY": ("old", "new"),
    "APP_TOKEN": ("old", "new"),
    "APP_ACCESS_KEY_ID": ("old", "new"),
    "APP_LOGIN": KEYS,
    "NOT_PASSED_ON": ("a", "b"),
    "TERM": ("xterm", "dumb"),
}


def test_a_setting_counts_and_a_secret_does_not(project, monkeypatch):
    for name, (old, _) in (SETTINGS | NOT_SETTINGS).items():
        monkeypatch.setenv(name, old)
    prepare(project, env=["APP_*"])
    review(project)

    for name, (_, new) in NOT_SETTINGS.items():
        monkeypatch.setenv(name, new)
    assert not pays(project)

    for name, (_, new) in SETTINGS.items():
        monkeypatch.setenv(name, new)
        assert pays(project), name


def test_a_copied_dotenv_counts_by_its_settings(project, monkeypatch):
    dotenv = f"MODEL=small\nAPI_KEY={KEYS[0]}\n"
    prepare(project, files={".env": dotenv}, copy=[".env"], env=["MODEL", "API_KEY"])
    review(project)

    project.write({".env": f"# Rotated.\nexport API_KEY='{KEYS[1]}'\nMODEL=\"small\"\n"})
    assert not pays(project)
    project.write({".env": dotenv.replace("small", "large")})
    assert pays(project)
    project.write({".env": None})  # as in CI
    monkeypatch.setenv("MODEL", "small")
    assert not pays(project)


def test_other_copied_files_count_but_for_their_keys(project):
    def settings(model, key):
        content = {"model": model, "api_key": key, "private_key_id": key[-1] * 40}
        return {"local/settings.json": json.dumps(content)}

    files = settings("small", "hunter2") | {"local/index.bin": b"\xff\0", "local/token": "a1"}
    prepare(project, files=files, copy=["local/"])
    review(project)

    project.write(settings("small", "hunter3") | {"local/token": "b2"})
    assert not pays(project)
    project.write(settings("large", "hunter3"))
    assert pays(project)
    project.write({"local/index.bin": b"\xfe\0"})
    assert pays(project)


def test_a_copied_file_that_changes_during_a_run_stops_it(project):
    prepare(project, files={".env": "MODEL=small\n"}, copy=[".env"])
    allow_writing(project.root / ".env")
    project.will_propose(behave(solves=9) | {"shell": f"echo MODEL=large > '{project.root}/.env'"})

    said = project.evolve("run", status=2).stderr

    assert "changed while this command ran" in said
    assert all(call["agent"]["solves"] == 4 for call in project.calls)


LOADER = """
import glob, os
import scoring
try:
    import overrides
except ImportError:
    pass
for rule in glob.glob("rules/**/*.txt", recursive=True):
    open(rule).read()
if os.path.exists("evals/extra.json"):
    open("evals/extra.json").read()
"""
LOADED = {
    "evals/scoring.py": "import importlib\nimportlib.import_module('wei' + 'ghts')\n",
    "evals/weights.py": "open('data/' + 'weights' + '.csv').read()\n",
    "evals/plot.py": "",
    "data/weights.csv": "1\n",
    "data/unused.csv": "1\n",
    "rules/first.txt": "a\n",
}


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("evals/scoring.py", "PASS_MARK = 2\n"),
        ("evals/weights.py", "WEIGHT = 2\n"),
        ("data/weights.csv", "2\n"),
        ("rules/first.txt", None),
        ("rules/more/second.txt", "b\n"),
        ("evals/extra.json", "{}"),
        ("evals/overrides.py", "WEIGHT = 3\n"),
    ],
)
def test_a_file_that_the_runner_loads_counts_without_being_listed(project, path, content):
    prepare(project, LOADER, LOADED)
    review(project)

    project.commit({path: content})
    paid, said = review(project)

    assert paid and path.partition("/")[0] in said
    assert not pays(project)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_so_does_one_whose_name_is_not_utf_8(project):
    name = os.fsdecode(b"rules/caf\xe9 100%.txt")
    prepare(project, LOADER, LOADED | {name: "a\n"})
    review(project)
    assert not pays(project)

    project.commit({name: "b\n"})

    assert pays(project)


def test_files_that_the_runner_does_not_load_cost_nothing(project):
    prepare(project, LOADER, LOADED)
    review(project)

    edited = ["README.md", "evals/plot.py", "data/unused.csv"]
    added = ["NOTES.txt", "evals/new.py", "evals/notes.txt", "data/new.csv", "rules/README.md"]
    project.commit(dict.fromkeys([*edited, *added], "2\n"))

    assert not pays(project)


@pytest.mark.slow
def test_the_readme_counts_if_the_runner_reads_it_but_not_if_setup_does(project):
    prepare(project, files={"deps.lock": "1\n"}, setup="cat *.md *.lock")
    review(project)
    project.commit({"README.md": "Edited.\n"})
    assert not pays(project)
    project.commit({"deps.lock": "2\n"})
    assert pays(project)

    project.commit({"evals/run.py": f"open('README.md').read()\n{SCRIPTED}"})
    review(project)
    project.commit({"README.md": "Edited again.\n"})
    assert pays(project)


@pytest.mark.slow
def test_a_file_that_only_one_late_candidate_loads_counts(project):
    prelude = "if '7' in open('agent/behaviour.json').read(): open('data/' + 'late.csv').read()"
    prepare(project, prelude, {"data/late.csv": "1\n"})
    steps = [behave(solves=solves) for solves in (1, 2, 3, 5, 7)]
    project.run(*steps, flags=["--rounds", "5"])
    project.commit({"data/late.csv": "2\n"})

    said = project.evolve("run", "--rounds", "1").stderr

    assert "data/late.csv" in said and project.repeats


@pytest.mark.slow
def test_what_a_command_grader_loads_and_is_given_counts(project, monkeypatch):
    grader = (
        "import json, sys, marks\n"
        "for r in map(json.loads, sys.stdin):\n"
        "    score = float(r['output'].startswith(marks.GOOD))\n"
        "    print(json.dumps({'id': r['id'], 'trial': r['trial'], 'score': score}))\n"
    )
    project.world(ungraded=True)
    project.configure(grader={"command": [sys.executable, "evals/grade.py"], "env": ["STRICT"]})
    prepare(project, files={"evals/grade.py": grader, "evals/marks.py": "GOOD = 'reply'\n"})
    assert project.json("review", "better", "--base", "main")["verdict"] == "accepted"

    project.commit({"evals/marks.py": "GOOD = 'no idea'\n"})
    assert project.json("review", "better", "--base", "main", status=1)["verdict"] == "rejected"
    monkeypatch.setenv("STRICT", "1")
    assert pays(project)


@pytest.mark.parametrize("reason", ["uses git", "no access times"])
def test_where_loading_cannot_be_seen_every_file_counts_but_the_readme(
    project, monkeypatch, reason
):
    prelude = "import os; os.system('git show HEAD:data/weights.csv > /dev/null')"
    project.configure(sandbox={"read": [".git"]})
    if reason == "no access times":
        prelude = ""
        monkeypatch.setattr("pathlib.Path.read_bytes", _read_unseen)
    prepare(project, prelude, LOADED)
    review(project)

    project.commit({"README.md": "Edited.\n", "tools/propose.py": ""})
    assert not pays(project)
    project.commit({"data/weights.csv": "2\n"})
    assert pays(project)


def _read_unseen(path):
    """As on a disk that is mounted with `noatime`."""
    before = path.stat()
    with path.open("rb") as file:
        content = file.read()
    if not before.st_atime:
        os.utime(path, ns=(0, before.st_mtime_ns))
    return content


@pytest.mark.slow
def test_a_fresh_clone_with_the_same_settings_reuses_the_trials(project, monkeypatch):
    monkeypatch.setenv("MODEL", "small")
    monkeypatch.setenv("DATA", str(project.root / "data"))
    prepare(project, LOADER, LOADED, env=["MODEL", "DATA"])
    remote = project.add_remote()
    review(project)
    project.commit({"README.md": "Edited.\n"})
    project.git("push", "--quiet", "origin", "main", "better")
    project.evolve("sync")
    clone = project.clone("clone", source=remote.as_uri())
    clone.git("branch", "better", "origin/better")
    clone.evolve("sync")
    monkeypatch.setenv("DATA", str(clone.root / "data"))

    assert not pays(clone)
    clone.commit({"data/weights.csv": "2\n"})
    assert pays(clone)


@pytest.mark.parametrize("command", ["test", "audit"])
@pytest.mark.slow
def test_test_and_audit_measure_anew_too(project, monkeypatch, command):
    prepare(project, env=["MODEL"])
    project.run(behave(solves=9))
    project.evolve(command)
    before = len(project.calls)

    monkeypatch.setenv("MODEL", "large")
    said = project.evolve(command).stderr

    assert len(project.calls) > before and "Reused" not in said and "MODEL" in said


def test_a_runs_export_leaves_out_what_a_review_ran_with_another_model(project, monkeypatch):
    prepare(project, env=["MODEL"])
    project.run(behave(solves=7))
    paid, export = len(project.calls), project.outside / "trials.jsonl"
    monkeypatch.setenv("MODEL", "large")
    assert pays(project)

    project.evolve("report", "--trials", str(export))

    assert len(export.read_text().splitlines()) == paid


def test_a_key_that_test_is_given_may_be_rotated(project):
    project.run(behave(solves=9))
    project.evolve("test", "--env", f"API_KEY={KEYS[0]}")
    before = len(project.calls)

    project.evolve("test", "--env", f"API_KEY={KEYS[1]}")

    assert len(project.calls) == before


@pytest.mark.parametrize(("solves", "verdict"), [(None, "accepted"), (4, "rejected")])
def test_a_held_candidate_is_measured_anew_before_it_is_approved(
    project, monkeypatch, solves, verdict
):
    prepare(project, env=["MODEL"])
    project.configure(sensitive=["agent/behaviour.json"])
    project.run(behave(solves=9))
    before = len(project.calls)
    monkeypatch.setenv("MODEL", "large")
    project.world(**({"solves": solves} if solves else {}))

    project.call("approve", "1")

    assert len(project.calls) > before
    assert project.log()[-1]["verdict"] == verdict


@pytest.mark.slow
def test_what_a_killed_review_loaded_is_not_lost(project):
    prepare(project, LOADER, LOADED)
    project.world(stall_at_call=8)
    process = project.start("review", "better", "--base", "main")
    wait_until((project.outside / "stalled").exists)
    process.kill()
    process.communicate()
    (project.outside / "released").touch()
    project.world()

    project.commit({"data/weights.csv": "2\n"})

    assert "data/weights.csv" in review(project)[1]


@pytest.mark.parametrize("change", ["variable", "file"])
def test_a_releases_trials_are_reused_until_something_changes(project, monkeypatch, change):
    open_stored(project, monkeypatch, ROOT / "tests/promises/d7b198d/review.bundle")
    project.git("branch", "better", "done")
    assert not pays(project)
    project.commit({"README.md": "Edited.\n"})
    assert not pays(project)

    if change == "variable":
        monkeypatch.setenv("OUTSIDE", str(project.outside))
    else:
        project.commit({"evals/scoring.py": "PASS_MARK = 2\n"})

    assert pays(project)
