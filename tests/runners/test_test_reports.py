"""A test's first attempt is its result, and its name is matched however its tool spells it."""

import pytest

from support.project import BARE_PYTEST, json_lines
from support.samples import use_tool
from support.scoring import ONE_PASS, base_scores

FLAKY = """
import pathlib, pytest
attempts = []
def test_steady():
    pathlib.Path("agent/system.md").read_text()
def test_flaky():
    attempts.append("plain")
    with open(pathlib.Path.home() / "meter/attempts", "a") as log:
        log.write(str(attempts.count("plain")))
    assert attempts.count("plain") > 1
@pytest.mark.flaky(reruns=2)
def test_marked():
    attempts.append("marked")
    assert attempts.count("marked") > 1
"""
PYTEST = f"{BARE_PYTEST} -p rerunfailures -p no:cacheprovider evals/test_it.py"
NESTED = """
describe("words", () => {
  describe("long ones", () => {
    test("reverses a.b (x)", () => expect(1).toBe(1));
    test("fails", () => expect(1).toBe(2));
    test("in a file", () => {});
    test("is a leaf", () => {});
  });
  test("is not asked for", () => require("fs").writeFileSync(process.env.HOME + "/meter/ran", ""));
});
test("top", () => {});
"""
NESTED_SCORES = {
    "words > long ones > reverses a.b (x)": 1,
    "words long ones fails": 0,
    "evals/a.test.js > words > long ones > in a file": 1,
    "is a leaf": 1,
    "top": 1,
}


def scores_of(project, runner, ids, files):
    project.write(files | {"ids.jsonl": json_lines({"id": each} for each in ids)})
    project.config = {"harness": ["agent/"], "tasks": {"evolve": "ids.jsonl"}, "policy": ONE_PASS}
    project.configure(runner=runner | {"retries": 0, "batch_size": 10})
    return base_scores(project)


def from_report(project, ids, cases):
    runner = {"kind": "junit", "command": 'cp evals/report.xml "$JUNIT_REPORT"'}
    return scores_of(project, runner, ids, {"evals/report.xml": f"<testsuite>{cases}</testsuite>"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "flags", "is_rerun"),
    [
        ("pytest", "--reruns 2", False),
        ("pytest", "--force-reruns 2", True),
        ("junit", '--reruns 2 --junitxml "$JUNIT_REPORT"', True),
    ],
)
def test_a_rerun_by_pytest_earns_nothing(project, tmp_path, kind, flags, is_rerun):
    file = "evals/test_it.py::" * (kind == "pytest")
    scores = {f"{file}test_steady": 1, f"{file}test_flaky": 0, f"{file}test_marked": 0}
    runner = {"kind": kind, "command": f"{PYTEST} {flags}"}

    assert scores_of(project, runner, scores, {"evals/test_it.py": FLAKY}) == scores
    assert ("2" in (tmp_path / "home/meter/attempts").read_text()) == is_rerun


def test_surefires_first_attempt_counts(project):
    cases = """
    <testcase classname="a.T" name="steady"/>
    <testcase classname="a.T" name="flaky">
      <flakyFailure message="wrong city" type="java.lang.AssertionError">
        <stackTrace>at a.T.flaky</stackTrace>
      </flakyFailure>
      <flakyError message="429 Too Many Requests" type="RateLimitException"/>
    </testcase>
    <testcase classname="a.T" name="threw"><flakyError type="NullPointerException"/></testcase>
    """
    scores = {"a.T#steady": 1, "a.T#flaky": 0, "threw": 0}

    assert from_report(project, scores, cases) == scores
    assert "wrong city" in project.reachable_text("refs/evolve/journal")


@pytest.mark.parametrize("joint", [" &gt; ", " "], ids=["vitest", "jest"])
def test_nested_names_match_in_a_report(project, joint):
    def case(name, inside=""):
        name = joint.join(["words", "long ones", name])
        return f'<testcase classname="evals/a.test.js" name="{name}">{inside}</testcase>'

    cases = "".join(map(case, ["reverses a.b (x)", "in a file", "is a leaf"]))
    cases += case("fails", "<failure>Error: expect(received)</failure>")
    cases += case("on top", "<skipped/>") + '<testcase classname=" top" name=" top"/>'

    assert from_report(project, NESTED_SCORES, cases) == NESTED_SCORES


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        'vitest run --globals -t "$TASK_PATTERN" --reporter=junit --outputFile="$JUNIT_REPORT"',
        'JEST_JUNIT_OUTPUT_FILE="$JUNIT_REPORT" jest -t "$TASK_PATTERN" --reporters=jest-junit',
    ],
    ids=["vitest", "jest"],
)
def test_the_real_tools_run_just_the_tests_asked_for(project, monkeypatch, tmp_path, command):
    modules = use_tool(monkeypatch, "javascript").parent / "node_modules"
    runner = {"kind": "junit", "command": command, "env": [f"NODE_PATH={modules}"]}
    files = {"evals/a.test.js": NESTED, "package.json": "{}"}

    assert scores_of(project, runner, NESTED_SCORES, files) == NESTED_SCORES
    assert not (tmp_path / "home/meter/ran").exists()
