"""The skill that `init --skill` installs, followed in a repository with an agent and no evals."""

import json
import re
import shlex
from pathlib import Path

import pytest
import skills_ref

from support.project import json_lines

FOLDERS = [".agents/skills/git-evolve", ".claude/skills/git-evolve"]
AGENT = "def answer(question):\n    return sum(int(w) for w in question.split() if w.isdigit())\n"


@pytest.fixture
def project(project):
    project.git("rm", "-rq", ".")
    project.commit({"agent/main.py": AGENT})
    project.evolve("init", "--skill")
    return project


def test_it_is_valid_and_is_all_that_is_written_and_a_changed_copy_is_kept(project):
    written = project.git("ls-files", "--others").splitlines()

    assert written == [f"{folder}/SKILL.md" for folder in FOLDERS]
    assert [skills_ref.validate(project.root / folder) for folder in FOLDERS] == [[], []]

    project.write({written[0]: "Our own words.\n"})

    assert f"{written[0]} differs" in project.evolve("init", "--skill").stdout
    assert (project.root / written[0]).read_text() == "Our own words.\n"


def test_every_command_in_it_works_and_they_lead_to_a_verdict(project):
    skill = (project.root / FOLDERS[0] / "SKILL.md").read_text()
    [runner], [task] = (
        re.findall(rf"```{kind}\n(.*?)```", skill, re.S) for kind in ("python", "json")
    )
    config, said = project.root / "evolve.yaml", {}

    def write_evals():
        """A plain `init` has found none. It must not take the skill for the harness."""
        assert "Harness: agent/\n" in said["init"]
        config.unlink()
        sums = (
            {"id": f"t{n}", "question": f"Add {n} and -7", "answer": str(n - 7)} for n in range(40)
        )
        project.write({"evals/tasks.jsonl": json_lines(sums), "evals/run.py": runner})
        assert json.loads(task).keys() == {"id", "question", "answer"}

    def configure():
        text = re.sub("(?m)^proposer: .*", "proposer: external", config.read_text())
        config.write_text(re.sub("(?m)^budget: .*", "budget: {rollouts: 120}", text))

    def edit_the_draft():
        file = Path(re.search("Edit in +(.*)", said["brief"])[1], "agent/main.py")
        file.write_text(AGENT.replace("w.isdigit", "w.lstrip('-').isdigit"))

    before = {
        "init --harness": write_evals,
        "check": configure,
        "brief": lambda: project.commit({}),
        "submit 1": edit_the_draft,
    }
    for command in re.findall(r"git evolve ([^`\n]+)", skill):
        name = " ".join(command.split()[:2])
        before.pop(name, lambda: None)()
        said[name] = project.evolve(*shlex.split(command)).stdout

    assert not before
    assert "Candidate 1 pending" not in said["run --finish"]
    assert "main/1 accepted" in said["log"]
    assert "The gain holds" in said["test"]
