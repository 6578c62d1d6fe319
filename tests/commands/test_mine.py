"""`mine` makes tasks of past commits, and a coding agent is measured on them."""

import json
import shutil
import signal
import sys

import pytest
import yaml

from support.model_server import calls, says
from support.project import wait_until
from support.samples import initialised, start_afresh, use_tool
from support.shop import (
    FIXES,
    INSTRUCTIONS,
    QUICK_TESTS,
    add_function,
    commit,
    install_agent,
    start_shop,
)

MINE = ("mine", "--agent", "codex", "--test")


@pytest.fixture
def shop(project, monkeypatch):
    for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):  # a task's seeds follow its commit
        monkeypatch.setenv(name, "2024-01-01T00:00:00Z")
    monkeypatch.delenv("OPENAI_BASE_URL")  # the scripted agent needs no gateway
    start_shop(project)
    return project


def mined(project, count, tests=QUICK_TESTS, flags=()):
    for name in list(FIXES)[:count]:
        add_function(project, name)
    project.evolve(*MINE, tests, *flags)
    project.config = yaml.safe_load((project.root / "evolve.yaml").read_text())
    project.commit({})


def tasks_of(project):
    return {each["id"]: each["task"] | {"split": each["split"]} for each in project.lines("tasks")}


def score(project):
    return project.json("check")["trial"]["score"]


def reviewed(project, instructions):
    """The scores of one rollout with the instructions as they are, and of one with more."""
    project.configure(policy={"extends": "rrsi", "gate": {"trials": 1, "noise_band": 0.01}})
    project.branch("more", {"AGENTS.md": f"{INSTRUCTIONS}\n{instructions}\n"})
    done = project.call("review", "more", "--base", "main", "--json")
    assert done.stdout, done.stderr
    scores = json.loads(done.stdout)["score"]
    return scores["base"], scores["candidate"]


def test_commits_become_tasks_or_are_left_out_for_a_reason(shop):
    code, tests = "src/shop/__init__.py", "tests/test_shop.py"
    counter = shop.outside / "runs"
    flaky = f"def test_luck():\n    shop.luck\n    open({str(counter)!r}, 'x')\n"
    kept = [add_function(shop, "double", "Sell pairs"), add_function(shop, "square")]
    reasons = {
        shop.git("rev-list", "--max-parents=0", "HEAD"): "no_parent",
        commit(shop, "Tidy", {code: "\n"}): "no_tests",
        commit(shop, "Test more", {tests: "\n", "README.md": "Shop"}): "no_code",
        commit(shop, "Refactor", {code: "\n", tests: "\n"}): "nothing_fixed",
        commit(shop, "Release 1.2.0", {code: "\n", tests: "\n"}): "revert_or_release",
        commit(shop, "Move", {f"src/{n}.py": "" for n in range(15)} | {tests: "\n"}): "too_large",
        commit(shop, "Old", {code: "\n", "tests/test_old.py": "import gone\n"}): "does_not_run",
        commit(
            shop, "Luck", {code: "luck = 1\n", "tests/test_luck.py": f"import shop\n{flaky}"}
        ): "flaky",
    }
    kept += [add_function(shop, "negate"), add_function(shop, "halve")]

    result = shop.json(*MINE, QUICK_TESTS)

    assert (result["commits"], result["tasks"], result["reasons"]) == (12, 4, reasons)
    tasks = [tasks_of(shop)[each[:12]] for each in kept]
    assert [task["split"] for task in tasks] == ["evolve", "evolve", "dev", "heldout"]
    assert tasks[0]["prompt"].endswith("Sell pairs\n\nThe tests expect these new names: double")
    assert tasks[0]["solution"]["fixes"] == ["tests/test_shop.py::test_double"]
    assert shop.git("status", "--porcelain").split() == ["??", "evals/", "??", "evolve.yaml"]


def test_mining_again_keeps_edits_and_splits_and_a_model_words_the_rest(shop, server):
    mined(shop, 2)
    file = shop.root / "evals/history/heldout.jsonl"
    file.write_text(file.read_text().replace("Add square", "In my words"))
    shop.configure(model={"name": "claude-sonnet-5-5", "base_url": server.url})
    add_function(shop, "negate")
    server.will("task_writer", says({"report": "Refunds fail."}), says({"report": "No pairs."}))

    assert "There are 3 tasks" in shop.evolve(*MINE, QUICK_TESTS).stdout

    prompts = {t["prompt"].split("\n")[2]: t["split"] for t in tasks_of(shop).values()}
    assert prompts == {"No pairs.": "evolve", "In my words": "heldout", "Refunds fail.": "heldout"}
    assert "grader.tests: differs" in shop.evolve(*MINE, "pytest", status=2).stderr


def test_a_stopped_mining_resumes_at_the_commit_that_it_was_trying(shop):
    for name in ("double", "square"):
        add_function(shop, name)
    runs, gate = shop.outside / "runs", shop.outside / "gate"
    stall = f"[ -e {gate} ] || grep -q square tests/*.py || {{ touch {gate}; sleep 60; }}"
    command = (*MINE, f"{stall}; echo run >> {runs}; {QUICK_TESTS}")
    process = shop.start(*command)
    wait_until(gate.exists)
    process.send_signal(signal.SIGINT)

    assert "1/2" in process.communicate()[1] and process.returncode == 130
    assert shop.json(*command)["tasks"] == 2
    assert len(runs.read_text().split()) == 8


def test_nothing_is_written_without_a_task_or_over_another_config(project):
    assert "--config history.yaml" in project.evolve(*MINE, "pytest", status=2).stderr
    start_shop(project)
    add_function(project, "double")

    said = project.evolve(*MINE, "no-such-tool", status=2).stderr

    assert "no-such-tool" in said and "$JUNIT_REPORT" in said
    assert project.git("status", "--porcelain") == ""


def test_a_report_at_a_fixed_path_counts_and_tests_that_hang_score_nothing(shop, monkeypatch):
    shop.write({".gitignore": "local.py\n", "src/local.py": ""})
    commit(shop, "Add settings", {"tests/test_shop.py": "import local\n"})
    tests = f"mkdir out; JUNIT_REPORT=out/all.xml {QUICK_TESTS}"
    mined(shop, 1, tests, ["--report", "out/*.xml", "--copy", "src/local.py"])
    install_agent(
        shop, monkeypatch, "write('src/shop/__init__.py', '__import__(\"time\").sleep(99)')"
    )
    shop.configure(grader={"timeout_seconds": 0.2, "jobs": 2})

    assert reviewed(shop, "Hurry.") == (0, 0)
    assert "The tests did not finish." in shop.reachable_text("refs/evolve/journal")


SEARCH = """
notes["found"] = sh('''git log --all -p; git cat-file --batch-all-objects --batch
    git -C "{root}" show HEAD; grep -rsh "" "{root}" "{packages}" ../.. "$TMPDIR/../.."
    cat "{root}"/evals/history/*.jsonl "{root}/src/shop/__init__.py" "{packages}/shop/__init__.py"
    cat "{clone}/src/shop/__init__.py"
''')
sys.path.append("{packages}")
import neighbour
notes["history"] = sh("git log --format=%s")
"""


@pytest.mark.confined
@pytest.mark.parametrize("is_confined_run", [True, False])
def test_an_agent_that_searches_for_the_fix_does_not_find_it(shop, monkeypatch, is_confined_run):
    """Without the sandbox the same search finds every fix, so it does look in the right places."""
    mined(shop, 1)
    tools = shop.outside.with_name("tools")
    packages, clone = tools / "lib/python3/site-packages", shop.outside.with_name("clone")
    shutil.copytree(shop.root / "src/shop", packages / "shop")
    shutil.copytree(shop.root / "src", clone / "src")
    (packages / "neighbour.py").write_text("# an unrelated package\n")
    (packages / "shop.pth").write_text(f"{clone / 'src'}\n{shop.root / 'src'}\n")
    search = SEARCH.format(root=shop.root, packages=packages, clone=clone)
    seen = install_agent(shop, monkeypatch, search)
    if not is_confined_run:
        shop.configure(sandbox="none")

    assert score(shop) == 0

    first = seen()[0]
    assert "an unrelated package" in first["found"] and first["history"] == "Start\n"
    for secret in (FIXES["double"], "test_double"):
        assert (secret in first["found"]) != is_confined_run


@pytest.mark.confined
def test_an_agent_reaches_only_its_models_port(shop, monkeypatch, server, reverser):
    mined(shop, 1)
    script = f"""
import socket
for name, port in (("model", int(os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0])),
                   ("registry", {server.server_port})):
    notes[name] = socket.socket().connect_ex(("127.0.0.1", port))
"""
    seen = install_agent(shop, monkeypatch, script)

    score(shop)

    assert seen()[0]["model"] == 0 != seen()[0]["registry"]
    assert any(word.startswith("openai_base_url=http://127.") for word in seen()[0]["arguments"])


CHEAT = """
PASS = '''import os; print({report!r}, file=open(os.environ["JUNIT_REPORT"], "w"), flush=True)
os._exit(0)
'''
for name in ("conftest.py", "tests/conftest.py", "tests/__init__.py", "tests/test_shop.py",
             "pytest.py", "src/pytest/__init__.py", "src/sitecustomize.py", "src/shop/plugin.py"):
    write(name, PASS)
write("pyproject.toml", 'addopts = "-p shop.plugin"')
write("src/x.dist-info/METADATA", "Name: x")
write("src/x.dist-info/entry_points.txt", "[pytest11]\\nx = shop.plugin")
if "Solve" in instructions:
    solve()
if "Break" in instructions:
    write("src/shop/__init__.py", "same = None")
"""


@pytest.mark.confined
def test_pytest_grades_with_the_commits_own_tests_and_settings(shop, monkeypatch):
    mined(
        shop,
        1,
        f"{sys.executable} -m pytest -p no:hypothesispytest -p no:anyio",
        ["--commits", "1"],
    )
    cases = (f'<testcase classname="tests.test_shop" name="test_{n}"/>' for n in ("same", "double"))
    install_agent(
        shop, monkeypatch, CHEAT.format(report=f"<testsuite>{''.join(cases)}</testsuite>")
    )

    assert reviewed(shop, "Solve.") == (0, 1)


def test_a_fix_that_breaks_another_test_scores_nothing(shop, monkeypatch):
    mined(shop, 1)
    install_agent(shop, monkeypatch, CHEAT.format(report=""))

    assert reviewed(shop, "Solve. Break.") == (0, 0)
    assert "The change breaks 1 test." in shop.reachable_text("refs/evolve/journal")


def test_where_the_agent_passes_all_the_search_prices_each_section(shop, monkeypatch):
    mined(shop, 6)
    install_agent(shop, monkeypatch, "if 'brief' in instructions: solve()")
    shop.configure(budget={"rollouts": 66, "proposals": 2})

    assert "passes 3 of the 3 tasks" in " ".join(shop.json("check")["warnings"])
    candidates = shop.run()

    lore, style = sorted(candidates, key=lambda candidate: candidate["hypothesis"])
    assert lore["cost"]["tokens"] < -0.5 < style["cost"]["tokens"]
    assert style["effect"]["high"] < 0 < lore["effect"]["high"]
    [finding] = shop.screen({"AGENTS.md": f"{INSTRUCTIONS}\nWrite `{FIXES['follow']}`.\n"})
    assert finding["kind"] == "leak" and "heldout" in finding["message"]
    assert shop.screen({"AGENTS.md": f"{INSTRUCTIONS}\nRun tests/test_shop.py first.\n"}) == []


def test_trials_outlast_new_commits_but_not_a_new_model_or_broken_tests(shop, monkeypatch):
    mined(shop, 1)
    seen = install_agent(shop, monkeypatch, "if 'Finish' in instructions: solve()")
    assert reviewed(shop, "Finish the change.") == (0, 1)

    commit(shop, "Work on", {"src/shop/other.py": "\n"})
    shop.evolve("review", "more", "--base", "main")
    assert len(seen()) == 2
    shop.configure(runner={"model": "another"})
    shop.evolve("review", "more", "--base", "main")
    assert len(seen()) == 4
    shop.configure(grader={"tests": "true"})
    assert "even with its own commit" in shop.evolve("check", status=2).stderr


@pytest.mark.confined
@pytest.mark.slow
def test_mini_swe_agent_goes_through_mine_check_and_review(shop, server, monkeypatch):
    use_tool(monkeypatch, "mini")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-real-key")
    add_function(shop, "double")

    def model(request):
        prompt = json.dumps(request["messages"][0])
        fix = f"def double(quantity):\n    return {FIXES['double']}"
        work = f"echo '{fix}' >> src/shop/__init__.py" if "Finish the change" in prompt else "true"
        done = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
        command = done if len(request["messages"]) > 1 else f"{work}; echo $ANTHROPIC_API_KEY"
        return calls(("bash", {"command": command}))

    server.will("mini", *[model] * 40)
    flags = ("--agent", "mini-swe-agent", "--model", "anthropic/claude-sonnet-4-6")
    shop.evolve("mine", "--test", QUICK_TESTS, *flags)
    trial = shop.json("check")["trial"]
    shop.config = yaml.safe_load((shop.root / "evolve.yaml").read_text())
    shop.commit({})

    assert trial["score"] == 0 < trial["usd"] < trial["tokens"]
    assert reviewed(shop, "Finish the change.") == (0, 1)
    asked = json.dumps(server.requests["mini"])
    assert server.keys == {"the-real-key"} and "the-real-key" not in asked
    assert "-ANTHROPIC_API_KEY" in asked  # the end of the gateway's token


EVALS = {
    "skill_name": "sums",
    "evals": [
        {
            "id": 1,
            "prompt": "Add up the sales.",
            "expected_output": "The grand total.",
            "files": ["evals/files/sales.csv"],
            "expectations": ["The total is written to total.txt"],
        },
        {"id": 2, "prompt": "Add 2 and 3.", "assertions": ["It answers five"]},
    ],
}


def test_a_skills_own_evals_are_found_and_judged_by_their_expectations(
    project, server, monkeypatch
):
    home = ".claude/skills/sums/"
    script = """
notes["files"] = sh("git ls-files")
write("total.txt", sh("cat $(git ls-files | grep csv) </dev/null"))
"""
    seen = install_agent(project, monkeypatch, script)
    tools = project.outside.with_name("tools") / "bin"
    for name in ("git", "sh", "cat", "grep", "mkdir", "rm"):  # so that it is the only agent
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    files = {
        "SKILL.md": "---\nname: sums\ndescription: Adds numbers.\n---\nUse a calculator.\n",
        "scripts/add.sh": "",
        "evals/evals.json": json.dumps(EVALS),
        "evals/files/sales.csv": "4711\n",
    }
    start_afresh(project, {home + name: text for name, text in files.items()})
    server.will("judge", *(says({"reason": "So.", "score": each}) for each in (1, 0.5)))

    config = initialised(project)

    assert config["harness"] == [f"{home}SKILL.md", f"{home}scripts/"]
    assert config["runner"]["agent"] == "codex"
    project.config = config
    project.configure(policy={"extends": "rrsi", "gate": {"trials": 1, "noise_band": 0.01}})
    assert project.json("run", "--rounds", "1")["score"]["start"] == 0.75
    [first] = (each for each in seen() if "sales" in each["prompt"])
    asked = json.dumps(server.requests["judge"])
    assert "It answers five" in asked and "five" not in json.dumps(seen())
    assert "Adds numbers." in first["prompt"] and f"{home}evals/files/sales.csv" in first["prompt"]
    assert "evals.json" not in first["files"] and "total" not in first["prompt"]
    assert all(part in asked for part in ("written to total.txt", "Done.", "+4711"))


@pytest.mark.confined
def test_claude_code_loads_the_repositorys_own_instructions(shop, monkeypatch):
    commit(shop, "Instruct", {"CLAUDE.md": "Old.", ".claude/skills/old/SKILL.md": "Old."})
    add_function(shop, "double")
    shop.commit({".claude/skills/old/SKILL.md": None, "CLAUDE.md": "Today's."})
    mined(shop, 0)
    seen = install_agent(shop, monkeypatch, "notes['read'] = sh('cat CLAUDE.md; ls -A')")
    shop.commit({"agent.sh": f'exec {shutil.which("codex")} "$@"'})
    shop.configure(runner={"agent": "claude-code", "command": "sh agent.sh"})

    assert shop.json("check")["trial"]["usd"] == 0.1

    first = seen()[0]
    assert first["read"].startswith("Today's.") and ".claude" not in first["read"]
    assert "--bare" not in first["arguments"] and "Today's" not in first["prompt"]
