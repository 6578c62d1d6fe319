"""Coding agents as proposers, and mini-swe-agent's own config as the harness."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.model_server import calls
from support.samples import documented_config, lay_out, stored_traces, stored_trials, use_tool

DECLARED = {"component": "config", "hypothesis": "It helps.", "files": ["agent/behaviour.json"]}
STAND_IN = """#!{python}
import json, pathlib, sys
seen = {{"arguments": sys.argv[1:], "prompt": sys.stdin.read()}}
seen["brief"] = json.loads(pathlib.Path("_evolve/brief.json").read_text())
seen["trace"] = pathlib.Path(seen["brief"]["failures"][0]["trace"]).read_text()
seen["index"] = pathlib.Path(seen["brief"]["evidence"], "traces.jsonl").read_text()
seen["declaration"] = pathlib.Path("_evolve/edits.json").read_text()
pathlib.Path({log!r}).write_text(json.dumps(seen))
pathlib.Path("agent/behaviour.json").write_text('{{"solves": 10}}')
if {declares}:
    pathlib.Path("_evolve/edits.json").write_text({declaration!r})
print({output!r})
sys.exit({status})
"""
CLAUDE_USAGE = {"inputTokens": 100, "outputTokens": 20, "cacheReadInputTokens": 1000}
CLAUDE = {
    "type": "result",
    "subtype": "success",
    "is_error": False,
    "result": "Done.",
    "total_cost_usd": 0.42,
    "usage": {"input_tokens": 100},
    "modelUsage": {"large": CLAUDE_USAGE, "of-a-subagent": CLAUDE_USAGE},
}
CODEX_USAGE = {"input_tokens": 3_000_000, "cached_input_tokens": 2_000_000, "output_tokens": 10_000}
CODEX = [
    {"type": "thread.started", "thread_id": "1"},
    {"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}},
    {"type": "turn.completed", "usage": CODEX_USAGE},
]


@pytest.fixture
def stand_in(project, monkeypatch):
    """Installs a program that prints an agent's documented output. PATH leads to no real one."""
    folder = project.outside / "bin"
    folder.mkdir()
    for name in ("git", "sh"):
        (folder / name).symlink_to(subprocess.getoutput(f"command -v {name}"))
    monkeypatch.setenv("PATH", str(folder))

    def install(name, events, status=0, declares=True):
        log = project.outside / "seen.json"
        values = {"python": sys.executable, "log": str(log), "status": status, "declares": declares}
        values["declaration"] = json.dumps({"edits": [DECLARED]})
        (folder / name).write_text(
            STAND_IN.format(output="\n".join(map(json.dumps, events)), **values)
        )
        (folder / name).chmod(0o755)
        return lambda: json.loads(log.read_text())

    return install


def use_agent(project, **proposer):
    project.config.pop("proposer")
    project.configure(proposer=proposer)


def test_claude_code(project, stand_in):
    seen = stand_in("claude", [CLAUDE])
    project.configure(instructions="Leave the tools alone.")
    use_agent(project, agent="claude-code", model="claude-sonnet-5-5", usd_per_call=2)

    [candidate] = project.run()

    assert (candidate["verdict"], candidate["hypothesis"]) == ("accepted", "It helps.")
    assert project.git("diff", "--name-only", "main", "evolve/main") == "agent/behaviour.json"
    spent = project.json("status")["accounts"]["proposer"]
    assert (spent["usd"], spent["tokens"]) == (0.42, 2240)
    assert seen()["arguments"][:2] == ["--bare", "-p"]
    assert "--max-budget-usd 2.0 --model claude-sonnet-5-5" in " ".join(seen()["arguments"])
    assert "_evolve/edits.json" in seen()["prompt"]
    assert "worked on task-" in seen()["trace"]
    assert "Leave the tools alone." in seen()["prompt"]
    brief = seen()["brief"]
    assert f"--tools Read,Edit --add-dir {brief['evidence']} " in " ".join(seen()["arguments"])
    assert brief["harness_files"] == ["agent/behaviour.json", "agent/system.md"]
    assert "task-0" in seen()["index"] and "edits" in seen()["declaration"]
    assert "answer-" not in json.dumps(seen())


def test_an_agents_edit_of_frozen_lines_is_screened(project, stand_in):
    stand_in("claude", [CLAUDE])
    project.commit({"agent/behaviour.json": '{"solves": 4, "note": "evolve:freeze evolve:end"}'})
    use_agent(project, agent="claude-code")

    [candidate] = project.run()

    assert candidate["verdict"] == "screened" and "frozen" in candidate["reason"]


def test_mini_swe_agents_own_cap_is_lifted_and_an_untouched_declaration_is_none(project, stand_in):
    seen = stand_in("mini", [], declares=False)
    use_agent(project, agent="mini-swe-agent")

    assert project.run() == []
    assert "--cost-limit 0 " in " ".join(seen()["arguments"])


def test_codex_is_priced_by_its_tokens(project, stand_in):
    seen = stand_in("codex", CODEX)
    price = {"input": 1, "output": 10, "cache_read": 0.1}
    use_agent(project, agent="codex", model={"name": "some-model", "price": price})

    [candidate] = project.run()

    assert candidate["verdict"] == "accepted"
    assert project.json("status")["accounts"]["proposer"]["usd"] == pytest.approx(1 + 0.2 + 0.1)
    assert (seen()["arguments"][0], seen()["arguments"][-1]) == ("exec", "-")
    assert "--sandbox danger-full-access" in " ".join(seen()["arguments"])


def test_the_sum_of_codex_calls_is_not_priced_as_one_long_call(project, stand_in):
    project.configure(sandbox="none")
    usage = {"input_tokens": 500_000, "output_tokens": 10_000}
    seen = stand_in("codex", [{"type": "turn.completed", "usage": usage}])
    use_agent(project, agent="codex", model="gpt-5.5")

    project.run()

    assert project.json("status")["accounts"]["proposer"]["usd"] == pytest.approx(2.80)
    assert "--sandbox workspace-write" in " ".join(seen()["arguments"])


GUARDED = """
import json, pathlib
[path] = json.loads(pathlib.Path("_evolve/brief.json").read_text())["harness_files"]
if not {".claude", ".codex", ".agents"} & set(path.split("/")):
    pathlib.Path(path).write_text("Read the question twice.")
edit = {"component": "skill", "hypothesis": "It helps.", "files": [path]}
pathlib.Path("_evolve/edits.json").write_text(json.dumps({"edits": [edit]}))
"""


@pytest.mark.parametrize(("agent", "folder"), [("claude-code", ".claude"), ("codex", ".agents")])
def test_a_skill_is_edited_in_a_folder_that_the_agent_keeps_read_only(project, agent, folder):
    skill = f"{folder}/skills/count/SKILL.md"
    project.write({skill: "Count.", "tools/agent.py": GUARDED})
    project.config["harness"] = [skill]
    project.config["runner"]["check_files"] = False
    use_agent(project, agent=agent, command=[sys.executable, "-S", "tools/agent.py"])

    [candidate] = project.run()

    assert candidate["verdict"] != "screened"
    assert project.git("diff", "--name-only", "main", candidate["commit"]) == skill
    assert project.git("show", f"{candidate['commit']}:{skill}") == "Read the question twice."


@pytest.mark.parametrize(
    ("ending", "outcome", "said"),
    [
        ({"subtype": "error_max_turns", "is_error": True, "result": ""}, "unfinished", "max_turns"),
        ({"is_error": True, "result": "Credit balance is too low"}, "failed", "Credit balance"),
    ],
)
def test_an_agent_that_gives_up_is_paid_for_and_makes_no_candidate(
    project, stand_in, ending, outcome, said
):
    stand_in("claude", [CLAUDE | ending], declares=False)
    use_agent(project, agent="claude-code")

    assert said in project.evolve("run").stderr

    status = project.json("status")
    assert (status["proposals"], status["spent"]["usd"]) == ({outcome: 1}, 0.42)


@pytest.mark.slow
def test_mini_swe_agent_proposes_through_a_scripted_model(project, server, monkeypatch):
    use_tool(monkeypatch, "mini")
    declaration = json.dumps({"edits": [DECLARED]})
    commands = (
        "grep -c task- _evolve/brief.json && echo '{\"solves\": 10}' > agent/behaviour.json",
        f"echo '{declaration}' > _evolve/edits.json",
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    )
    server.will("mini", *(calls(("bash", {"command": command})) for command in commands))
    env = ["ANTHROPIC_API_KEY=dummy", f"ANTHROPIC_API_BASE={server.url}"]
    env += ["LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True"]
    use_agent(project, agent="mini-swe-agent", model="anthropic/claude-sonnet-4-6", env=env)

    [candidate] = project.run()

    assert candidate["verdict"] == "accepted"
    spent = project.json("status")["accounts"]["proposer"]
    assert spent["usd"] > 0
    assert spent["tokens"] > 0


@pytest.mark.slow
def test_mini_swe_agents_own_config_is_evolved(project, monkeypatch):
    tool = use_tool(monkeypatch, "mini").parent
    [shipped] = tool.glob("lib/*/site-packages/minisweagent/config/mini.yaml")
    proposer, script = project.config["proposer"], (project.root / "tools/propose.py").read_text()
    lay_out(project, "mini")
    project.git("rm", "-rq", "agent")
    project.commit({"mini.yaml": (original := shipped.read_text()), "tools/propose.py": script})
    assert "Harness: mini.yaml" in project.evolve("init").stdout
    project.config = yaml.safe_load(documented_config("runners/mini-swe-agent.md"))
    policy = {"extends": "rrsi", "candidates": 1, "rounds": 1, "gate": {"trials": 1}}
    project.configure(policy=policy | {"gate": {"trials": 1, "noise_band": 0.01}})
    (Path.home() / "meter/outage").touch()

    [shorter] = project.run()

    assert shorter["hypothesis"].startswith("Dropping")
    assert shorter["cost"]["tokens"] < 0 < shorter["cost"]["usd"]
    dropped = yaml.safe_load(project.git("show", f"{shorter['commit']}:mini.yaml"))
    assert dropped["agent"]["instance_template"].startswith("Please solve this issue: {{task}}")
    assert not (Path.home() / "meter/outage").exists()
    assert {trial["usd"] for trial in stored_trials(project)} == {0.01}
    assert "> out.txt" in stored_traces(project)

    advice = "Write the result to reply.txt. Do not fetch anything with `curl -s`."
    current = project.git("show", "evolve/main:mini.yaml")
    better = current.replace("{{task}}\n", f"{{{{task}}}}\n    {advice}\n")
    assert better != current != "" and len(current) <= len(original)
    edit = {"component": "prompt", "hypothesis": "Name the file.", "files": ["mini.yaml"]}
    project.config.pop("proposer")
    project.configure(proposer=proposer)

    *_, told = project.run({"write": {"mini.yaml": better}, "edits": [edit]}, flags=["--rounds=1"])

    assert (told["verdict"], told["score"]["candidate"]) == ("accepted", 1)
