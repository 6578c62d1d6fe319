"""What a runner is given, how it is graded, and that the candidate's files are what runs."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from support.model_server import PRICE, fails, says
from support.project import BARE_PYTEST, ROOT, behave, json_lines
from support.samples import CAREFUL, TASKS, lay_out, stored_trials

ONE_PASS = {"extends": "rrsi", "candidates": 1, "rounds": 1, "gate": {"trials": 1}}
OWN_RUNNER = """\
import json, sys
from agent import answer
for request in map(json.loads, sys.stdin):
    right = answer(request["task"]["word"]) == request["task"]["answer"]
    print(json.dumps({"id": request["id"], "trial": request["trial"], "score": float(right)}))
"""


def use_words(project, runner, **more):
    lay_out(project, "common")
    project.config = {"harness": ["agent/"], "tasks": {"evolve": "evals/tasks.jsonl"}}
    project.write({"evals/tasks.jsonl": json_lines([TASKS[0], TASKS[5]])})
    project.configure(runner={"backoff_seconds": 0.01} | runner, policy=ONE_PASS, **more)


def install_editable(project):
    """An editable install is a .pth file that leads to the checkout. Returns the interpreter."""
    venv = project.outside / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "__editable__.agent.pth").write_text(f"{project.root}\n{project.root}/src\n")
    return f"{venv}/bin/python"


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["", "src/"])
def test_the_candidate_runs_although_the_agent_is_installed_editable(project, folder):
    use_words(project, {"command": f"{install_editable(project)} evals/run.py"})
    if folder:
        (project.root / folder).mkdir()
        project.git("mv", "agent", folder)
    project.write({"evals/run.py": OWN_RUNNER, "evals/tasks.jsonl": json_lines(TASKS)})
    project.configure(harness=[f"{folder}agent/"])
    project.branch("careful", {f"{folder}{path}": text for path, text in CAREFUL.items()})

    assert "harness's" not in project.evolve("check").stdout
    score = project.json("review", "careful", "--base", "main")["score"]

    assert score["base"] < score["candidate"] == 1


@pytest.mark.slow
def test_a_runner_that_loads_the_users_checkout_is_refused_and_its_trials_are_void(project):
    use_words(project, {"command": f"'{sys.executable}' evals/run.py"}, proposer="search")
    project.configure(sandbox="none")
    pinned = f"import sys; sys.path.insert(0, {str(project.root)!r})\n"
    project.commit({"evals/run.py": pinned + OWN_RUNNER, "evals/tasks.jsonl": json_lines(TASKS)})
    project.branch("careful", CAREFUL)
    review = ("review", "careful", "--base", "main")

    assert "The harness's files had no effect" in project.evolve("check", status=2).stderr
    for command in (review, ["run"]):
        said = project.evolve(*command, status=2).stderr
        assert "opened no harness file" in said and "by relative paths" in said

    assert stored_trials(project) == [] and project.json("status")["spent"]["proposals"] == 0
    assert [void["cause"] for void in project.lines("forget")] == ["wrong_files"] * 2
    project.configure(runner={"check_files": False})
    assert project.json(*review, status=1)["score"]["base"] > 0


@pytest.mark.parametrize("is_pinned", [True, False])
def test_a_prompt_that_is_never_read_stops_a_review_if_the_checkout_is_named(project, is_pinned):
    start = f"import os; os.chdir({str(project.root if is_pinned else project.outside)!r})\n"
    project.configure(sandbox="none")
    project.commit({"evals/run.py": start + (project.root / "evals/run.py").read_text()})
    project.branch("mine", {"agent/system.md": "Count twice.\n"})

    said = project.evolve("review", "mine", "--base", "main", status=2 if is_pinned else 1).stderr

    assert ("opened no harness file" if is_pinned else "has not opened agent/") in said


def test_check_warns_if_only_the_code_comes_from_elsewhere(project):
    project.commit({"agent/tools.py": "def search(): ...\n"})

    assert "code, such as agent/tools.py, had no effect" in project.evolve("check").stdout


def test_check_only_warns_if_the_task_has_nothing_to_lose(project):
    use_words(project, {"command": f"'{sys.executable}' evals/run.py"})
    project.commit({"evals/run.py": OWN_RUNNER.replace("from agent import answer", "answer = len")})

    assert "cannot show that they are what runs" in project.evolve("check").stdout


@pytest.mark.slow
def test_copy_and_setup_provide_for_a_worktree_and_nothing_is_committed(project):
    """Fault 20: an untracked .env, a virtual environment, a submodule and a build step."""
    library = project.outside / "library"
    project.git("clone", "--quiet", ".", str(library))
    allow = "-c protocol.file.allow=always"
    project.git(*allow.split(), "submodule", "add", "--quiet", str(library), "vendor")
    needs = ". ./.env && test -f vendor/evolve.yaml && cmp built/system.md agent/system.md"
    runner = {
        "command": f'{needs} && echo "key $SERVICE_TOKEN" >&2 && .venv/bin/python evals/run.py',
        "copy": [".env", ".venv", "agent", "absent"],
        "setup": f"git {allow} submodule update --init --quiet && cp -R agent built",
    }
    project.write({".gitignore": ".venv/\n"})
    project.configure(runner=runner)
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True
    )
    project.write({".env": "SERVICE_TOKEN=hunter2-hunter2-hunter2\n"})
    assert "names absent, which this checkout lacks" in project.evolve("check").stdout
    project.write({"agent/behaviour.json": '{"solves": 0}'})

    [candidate] = project.run(behave(solves=10, crashes=[0]))

    assert (candidate["score"]["base"], candidate["verdict"]) == (0.4, "accepted")
    assert project.git("diff", "--name-only", "main", "evolve/main") == "agent/behaviour.json"
    assert any("key [secret]" in trial.get("feedback", "") for trial in stored_trials(project))
    everything = ["git", "cat-file", "--batch-all-objects", "--batch"]
    assert b"hunter2" not in subprocess.check_output(everything, cwd=project.root)
    assert not (project.root / "built").exists()


def test_a_build_that_fails_is_the_candidates_fault_only_if_its_parent_builds(project):
    project.configure(runner={"setup": "! grep broken agent/behaviour.json"})

    [candidate] = project.run(behave(solves=10, broken=True))

    assert candidate["verdict"] == "invalid"
    assert "runner.setup exited with status 1" in candidate["reason"]
    project.configure(runner={"setup": "echo no network >&2; false"})
    assert "no network" in project.evolve("run", "--rounds=1", status=3).stderr


@pytest.mark.slow
@pytest.mark.parametrize("flood", ["yes", "yes >&2", "tr -d '\\n' < /dev/zero"])
def test_a_runner_that_floods_is_ended(project, flood):
    project.write({"evals/evolve.jsonl": json_lines([{"id": "only", "answer": "a"}])})
    project.configure(runner={"command": flood})

    assert "wrote more than 256 MB without a result" in project.evolve("check", status=3).stderr


def test_a_task_reaches_its_command_as_text_whatever_it_holds(project):
    nasty = "'; touch pwned #\" $(touch pwned) `x` \\ \n é 🙂"
    check = "import json, os, sys; print(+(json.load(sys.stdin)['q'] == os.environ['TASK_Q']) / 2)"
    command = f'cat agent/prompt.txt; python3 -c "{check}"; test ! -e pwned'
    use_words(project, {"kind": "per_task", "score": "printed", "command": command})
    project.write({"evals/tasks.jsonl": json_lines([{"id": "a/b c", "q": nasty}])})

    assert project.json("check")["trial"]["score"] == 0.5


@pytest.mark.slow
def test_junit_from_pytest_gives_properties_and_names_a_test_that_was_not_asked_for(project):
    lay_out(project, "pytest")
    ids = [{"id": "evals.test_words::test_reverses[w 0]"}]
    project.write({"ids.jsonl": json_lines(ids)})
    command = f"{BARE_PYTEST} evals -o junit_family=xunit1 --junitxml=out/a.xml"
    project.config = {"harness": ["agent/"], "tasks": {"evolve": "ids.jsonl"}}
    project.configure(runner={"kind": "junit", "command": command, "report": "out/*.xml"})

    done = project.evolve("check", "--json")

    assert json.loads(done.stdout)["trial"] == ids[0] | {"score": 1, "tokens": 100, "usd": 0.01}
    assert "ran 'test_reverses[w 1]', which it was not asked" in done.stderr


@pytest.mark.slow
def test_the_model_judge_is_paid_for_and_its_outage_costs_no_rollout(project, server):
    model = {"name": "claude-sonnet-5-5", "base_url": server.url, "retries": 0}
    grader = {"judge": "It is reversed.", "model": model, "backoff_seconds": 0.01}
    use_words(project, {"function": "agent:answer"}, grader=grader, tasks={"private": ["answer"]})
    project.branch("careful", CAREFUL)
    (Path.home() / "was-limited").touch()

    def grade(request):
        task, _, output = request["messages"][0]["content"][0]["text"].partition("<output>")
        is_right = f'"answer": "{output.split()[0]}"' in task
        return says({"reason": "Looks so.", "score": int(is_right)})

    server.will("judge", fails(529, "overloaded_error"), *[grade] * 4)

    review = project.json("review", "careful", "--base", "main")

    assert (review["score"]["base"], review["score"]["candidate"]) == (0.5, 1)
    assert (review["cost"]["rollouts"], review["cost"]["usd"]) == (4, pytest.approx(4 * PRICE))
    asked = server.requests["judge"][-1]["messages"][0]["content"][0]["text"]
    assert all(part in asked for part in ("It is reversed.", '"answer": ', "<output>"))


@pytest.mark.slow
@pytest.mark.usefixtures("own_process")
def test_a_plug_in_is_found_through_its_entry_point(project, monkeypatch):
    page = (ROOT / "docs/runners.md").read_text()
    site = project.outside / "site"
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text(
        "[git_evolve.runners]\nmine = mine:Mine"
    )
    (site / "mine.py").write_text("class Mine" + page.split("class Mine")[1].split("```")[0])
    tool = "if [ $1 = list ]; then seq 20; exit; fi\n"
    tool += 'shift 2; for id; do echo "$id $(cat agent/n)"; done'
    project.write({"tool.sh": tool, "agent/n": "0.25"})
    project.config = {"harness": ["agent/"]}
    project.configure(runner={"kind": "mine", "command": "sh tool.sh", "options": {"suite": "a"}})
    assert "neither built in nor a plug-in" in project.evolve("check", status=2).stderr

    monkeypatch.setenv("PYTHONPATH", str(site))
    result = project.json("check")

    assert (sum(result["tasks"].values()), result["trial"]["score"]) == (20, 0.25)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"runner": {"kind": "pytets"}}, "Did you mean 'pytest'?"),
        ({"runner": {"kind": "pytest"}, "grader": {"exact": "answer"}}, "scores its own tasks"),
        ({"runner": {"kind": "harbor"}}, "give Harbor one -p or -d"),
        ({"grader": {"numeric": "answer"}}, "'answer' of the task 'task-0' is 'task-answer-7001'"),
        ({"grader": {"exact": "anwser"}}, "grader: no task has the field 'anwser'. Did you mean"),
        ({"grader": {"judge": "Good."}}, "needs a model"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(project, changes, message):
    project.configure(**changes)

    assert message in project.evolve("check", status=2).stderr
    assert not project.calls


def test_the_json_schema_takes_every_documented_config_and_no_misspelt_key(project):
    schema = json.loads(project.evolve("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    pages = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    blocks = [yaml.safe_load(block.split("```")[0]) for block in pages.split("```yaml\n")[1:]]
    keys = set(schema["properties"])
    configs = [project.config | block for block in blocks if set(block) <= keys]
    short = {"runner": "python run.py", "tasks": "a.csv", "proposer": "search", "harness": "agent"}

    assert len(configs) > 12
    for config in (*configs, short):
        validator.validate(config)
    assert not validator.is_valid(short | {"runner": {"command": "a", "jbos": 1}})
    assert not validator.is_valid(short | {"policy": {"gate": {"kind": "lucky"}}})
