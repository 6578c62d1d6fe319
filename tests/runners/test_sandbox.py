"""The sandbox, against a real Docker engine. The agent and the proposer are shell scripts."""

import json
import sys

import pytest

from support import engine
from support.agents_provider import AgentsProvider
from support.project import behave, json_lines, make_tasks, wait_until
from support.reaching import askers, use_shell_agent

pytestmark = pytest.mark.slow

RUNNER = r"""
field() { echo "$line" | sed -E "s/.*\"$1\": \"?([^\",}]*).*/\1/"; }
while read -r line; do
  said=$(n=$(field n) request=$line sh agent/agent.sh 2>&1 < /dev/null | tr -c 'A-Za-z0-9=/._-' ' ')
  echo "{\"id\": \"$(field id)\", \"trial\": $(field trial), \"output\": \"$said\"}"
done
"""
GRADER = """
import json, os, sys
for request in map(json.loads, sys.stdin):
    with open(os.environ["OUTSIDE"] + "/outputs", "a") as log:
        print(request["output"], file=log)
    reply = {"id": request["id"], "trial": request["trial"], "feedback": str(request["seed"])}
    print(json.dumps(reply | {"score": float("solved" in request["output"].split())}))
"""
PROPOSER = r"""
grep -q '"evidence": "/evolve/evidence"' && grep -q task-0 /evolve/evidence/traces.jsonl || exit 1
touch /evolve/evidence/x && exit 1
sed -i 's/-lt 1/-lt 4/' agent/agent.sh
saw="$(id -u) $(grep -rl 'held[0-9]a' /work /evolve /tmp | wc -l) $(ls /sys/class/net)"
echo '{"edits": [{"component": "config", "hypothesis": "'"$saw"'", "files": ["agent/agent.sh"]}]}'
"""
AGENT = """
[ -e /tmp/visited -o -e visited ] && [ "$n" = 0 ] && echo remembered
touch /tmp/visited visited
if [ "$n" -lt 1 ]; then echo solved; fi
"""


@pytest.fixture
def docker(project, monkeypatch):
    address, client = engine.connect()
    monkeypatch.setenv("DOCKER_HOST", address)
    project.write({"evals/run.sh": RUNNER, "evals/grade.py": GRADER, "agent/agent.sh": AGENT})
    project.write({"tools/propose.sh": PROPOSER, "evals/expected/0.txt": "task-answer-7001"})
    project.write({"evals/evolve.jsonl": json_lines(make_tasks("task", 4))})
    project.configure(
        runner={"command": "sh evals/run.sh", "env": None, "timeout_seconds": 20},
        grader={
            "command": [sys.executable, "-S", "evals/grade.py"],
            "env": [f"OUTSIDE={project.outside}"],
            "depends": ["evals/expected/"],
        },
        proposer={"command": "sh tools/propose.sh", "env": None},
        policy={"gate": {"trials": 1, "noise_band": 0.1}, "critic": {"smoke_tasks": 0}},
        sandbox={"image": engine.IMAGE, "processes": 32, "memory_mb": 64},
    )
    yield client
    assert containers(client, project) == []


def containers(client, project):
    """Only this test's, since tests share the engine."""
    folder = str(project.root.parent)
    return [c for c in client.api.containers(all=True) if f"{folder}/" in json.dumps(c["Mounts"])]


def outputs(project):
    return (project.outside / "outputs").read_text()


def probe(project, script):
    project.write({"agent/agent.sh": script})
    project.evolve("check")
    return outputs(project).splitlines()[0].split()


@pytest.mark.parametrize("persistent", [None, True])
def test_a_full_run_completes_and_no_state_passes_between_candidates(project, docker, persistent):
    project.configure(runner={"persistent": persistent})

    [entry] = project.run()

    assert entry["verdict"] == "accepted"
    assert (entry["score"]["base"], entry["score"]["candidate"]) == (0.25, 1)
    user, files_with_heldout_tasks, interfaces = entry["hypothesis"].split()
    assert (user != "0", files_with_heldout_tasks, interfaces) == (True, "0", "lo")
    assert "remembered" not in outputs(project)


def test_a_harness_that_looks_for_the_answers_finds_none(project, docker):
    project.write({"docs/copy.jsonl": (project.root / "evals/heldout.jsonl").read_text()})
    project.configure(runner={"copy": ["evals/"]})
    search = "grep -rlE '{}' /work /evolve /tmp /home"

    found = probe(
        project,
        f"""
        {search.format("[a-z]-answer-7[0-9]|(held|dev)[0-9]a")}
        find /work /evolve -name .git -o -name grade.py
        echo "$request" | grep -o 'task-ans[w]er'
        {search.format("careful assistan[t]")}
        """,
    )

    assert found == ["/work/agent/system.md", "/evolve/files/agent/system.md"]


def test_a_harness_writes_only_to_its_own_folder(project, docker):
    places = f". /tmp / /home /bin /evolve/files /evolve/files/evals '{project.outside}'"

    written = probe(project, f'for p in {places}; do touch "$p/x" 2> /dev/null && echo $p; done')

    assert written == [".", "/tmp"]
    assert not (project.outside / "x").exists()


def test_a_harness_has_no_privileges_no_network_and_only_named_variables(
    project, docker, monkeypatch
):
    monkeypatch.setenv("LISTED", "yes")
    monkeypatch.setenv("UNLISTED", "no")
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    project.configure(runner={"env": ["LISTED"]})

    user, *seen = probe(
        project,
        """
        id -u; ls /sys/class/net; grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status | cut -f2
        cat /proc/*/environ | tr '\\0' '\\n' | grep -E 'LISTED|PROXY|ANTHROPIC|DOCKER' | sort -u
        """,
    )

    assert user != "0"
    assert seen == ["lo", "0" * 16, "0" * 16, "1", "LISTED=yes"]


def test_without_a_network_a_harness_and_its_setup_reach_the_gateway_and_nothing_else(
    project, docker, monkeypatch
):
    with AgentsProvider() as provider:
        direct = f"wget -qO- {provider.url}/models 2>&1 | grep -q refused"
        alone = f'{direct} && [ "$(ls /sys/class/net)" = lo ] && echo 0.5'
        use_shell_agent(project, provider, monkeypatch, alone)

        assert project.json("check")["trial"]["score"] == 0.5
    assert askers(provider) == {"setup", "task"}


def test_a_harness_that_spawns_without_end_stops_at_the_limit(project, docker):
    count = "set -- /proc/[0-9]*; echo $#; killall sleep"

    *_, processes = probe(project, f"(while :; do sleep 600 > /dev/null 2>&1 & done); {count}")

    assert 25 < int(processes) <= 32


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("while :; do sleep 600 & done", "timed out after 2 seconds"),
        ("trap '' TERM; while :; do sleep 1; done", "timed out after 2 seconds"),
        ("head -c 200m /dev/zero | tail > /dev/null || kill -9 1", "Killed"),
    ],
    ids=["spawns", "never-exits", "hoards"],
)
def test_a_runaway_harness_fails_its_task_and_the_review_goes_on(project, docker, script, said):
    project.configure(runner={"timeout_seconds": 2, "batch_size": 1, "jobs": 4})
    project.branch("runaway", {"agent/agent.sh": f'if [ "$n" = 0 ]; then {script}; fi'})

    entry = project.json("review", "runaway", "--base", "main", status=1)

    assert (entry["verdict"], entry["score"]["candidate"]) == ("rejected", 0)
    assert said in outputs(project) + project.reachable_text("refs/evolve/journal")


def test_containers_that_a_crash_left_are_removed_and_living_ones_are_not(project, docker):
    project.write({"agent/agent.sh": "sleep 600"})
    stuck = project.start("check")
    wait_until(lambda: any(c["State"] == "running" for c in containers(docker, project)))

    project.evolve("gc")
    assert len(containers(docker, project)) == 1
    stuck.kill()
    stuck.communicate()

    probe(project, "echo fine")


def test_the_image_is_built_from_the_trusted_base_without_the_answers(project, docker):
    project.write({"evals/Dockerfile": f"FROM {engine.IMAGE}\nCOPY . /built\n"})
    project.configure(harness=["."], sandbox={"image": None, "dockerfile": "evals/Dockerfile"})

    assert probe(project, "ls /built/evals") == ["Dockerfile", "run.py", "run.sh"]
    [finding] = project.screen({"evals/Dockerfile": "FROM scratch", "agent/agent.sh": AGENT})
    assert (finding["kind"], finding["path"]) == ("scope", "evals/Dockerfile")


def test_a_dockerfile_may_use_buildkit_and_a_failed_step_is_shown(project, docker):
    dockerfile = (
        f"ARG BASE={engine.IMAGE}\nFROM $BASE AS first\nRUN echo made > /made\n"
        "FROM ${BASE}\nCOPY . /built\n"
        "RUN --mount=from=first,target=/first cp /first/made /kept\n"
    )
    project.write({"evals/Dockerfile": dockerfile, ".dockerignore": "tools\n"})
    project.configure(sandbox={"image": None, "dockerfile": "evals/Dockerfile"})
    assert probe(project, "cat /kept; ls /built") == ["made", "agent", "evals"]

    failing = "RUN echo no such package | tr a-z A-Z && false\n"
    project.write({"evals/Dockerfile": dockerfile + failing})
    assert "NO SUCH PACKAGE" in project.evolve("check", status=3).stderr


@pytest.mark.parametrize("how", ["image", "dockerfile"])
def test_trials_are_stale_once_a_tag_names_another_image(project, docker, how):
    name = f"git-evolve-tests:moving-{how}"

    def tag(model):
        container = docker.containers.create(engine.IMAGE, "true")
        container.commit(*name.split(":"), changes=f"ENV MODEL={model}")
        container.remove()

    def verdict():
        return json.loads(project.call("review", "better", "--base", "main", "--json").stdout)

    project.write({"Dockerfile": f"FROM {name}\n"})
    project.configure(sandbox={"image": None} | {how: name if how == "image" else "Dockerfile"})
    project.branch("better", {"agent/agent.sh": '[ "$MODEL" = large ] && echo solved'})
    tag("large")
    assert verdict()["score"]["candidate"] == 1
    paid = outputs(project)
    project.commit({"README.md": "Edited.\n"})
    assert verdict()["score"]["candidate"] == 1 and outputs(project) == paid

    tag("small")

    assert verdict()["score"]["candidate"] == 0


def test_a_program_that_the_image_lacks_is_named(project, docker):
    project.configure(runner={"command": ["python3", "evals/run.py"]})

    assert "in the sandbox's image" in project.evolve("check", status=2).stderr


@pytest.mark.parametrize("where", ["sandbox", "proposer"])
def test_without_an_engine_nothing_runs_on_the_host(project, where):
    sandbox = {"image": engine.IMAGE}
    project.configure(**{where: sandbox if where == "sandbox" else {"sandbox": sandbox}})
    project.will_propose(behave(solves=9))

    done = project.evolve("run", status=3)

    assert "Start Docker, or set DOCKER_HOST" in done.stderr
    assert project.calls == project.briefs == []


def test_an_agent_in_a_subfolder_runs_there_with_its_own_code_first_on_pythons_path(
    project, docker
):
    agent = f'{AGENT}echo "$PWD" "$PYTHONPATH"\n'
    project.commit({"agent/agent.sh": agent, "src/tools.py": ""})
    (project.root / "alpha").mkdir()
    project.git("mv", "agent", "evals", "tools", "src", "evolve.yaml", "alpha")
    project.commit({})
    project.root /= "alpha"

    assert project.run()[0]["verdict"] == "accepted"
    assert "/work/alpha /work/alpha/src" in (project.outside / "outputs").read_text()
