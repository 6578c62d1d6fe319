"""Rollouts on a real Ray cluster with two worker nodes."""

import importlib.util
import json
import os
import signal
from collections import Counter
from urllib.parse import urlsplit

import psutil
import pytest

from support import engine
from support.agents_provider import AgentsProvider
from support.cluster import RAY_ENV, Cluster
from support.needs import need
from support.probes import probe, what_worked, with_code
from support.project import Project, behave, wait_until
from support.reaching import askers, use_shell_agent
from support.samples import stored_trials

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("ray"),
    pytest.mark.usefixtures("own_process"),
]
STEPS = [behave(solves=14, noise=0.05), behave(solves=2, noise=0.05)]


@pytest.fixture(scope="module")
def cluster():
    need(importlib.util.find_spec("ray"), "needs the extra `ray`")
    cluster = Cluster(DOCKER_HOST=os.environ.get("GIT_EVOLVE_TEST_DOCKER", "unix:///no-engine"))
    try:
        cluster.add_worker("one", 2)
        cluster.add_worker("two", 2)
        yield cluster
    finally:
        cluster.close()


@pytest.fixture(autouse=True)
def with_token(isolated, monkeypatch):
    for name, value in RAY_ENV.items():
        monkeypatch.setenv(name, value)


def scores(project):
    return Counter((t["task"], t["number"], t["score"]) for t in stored_trials(project))


@pytest.mark.parametrize("persistent", [None, True])
def test_a_run_gives_the_verdicts_that_it_gives_locally(project, cluster, tmp_path, persistent):
    local, logs = Project(tmp_path / "local"), []
    for each, address in ((local, None), (project, cluster.address)):
        each.write({"agent/behaviour.json": json.dumps({"solves": 4, "noise": 0.05, "usd": 0.5})})
        each.configure(
            ray=address, runner={"jobs": 4, "persistent": persistent}, policy={"rounds": 2}
        )
        logs.append([(c["verdict"], c["reason"], c["score"], c["cost"]) for c in each.run(*STEPS)])

    assert logs[0] == logs[1]
    assert [verdict for verdict, *_ in logs[1]] == ["accepted", "rejected"]
    assert scores(project) == scores(local)
    assert project.json("status")["spent"] == local.json("status")["spent"]
    disks = {call["cwd"].removeprefix(f"{cluster.folder}/").split("/")[0] for call in project.calls}
    assert disks == {"one", "two"}
    assert not list(cluster.folder.glob("*/git-evolve-ray-*"))


def test_a_tree_is_fetched_once_and_an_interrupt_cancels_the_queue(project, cluster):
    project.configure(ray=cluster.client_address, runner={"jobs": 8, "batch_size": 1})
    project.world(stall_at_call=9)
    run = project.start("run")
    wait_until(lambda: len(project.calls) == 12 or run.poll() is not None, 90)
    assert run.poll() is None, run.stderr.read()

    trees = list(cluster.folder.glob("*/git-evolve-ray-*/trees/*.tar"))
    run.send_signal(signal.SIGINT)
    run.communicate(timeout=60)

    assert run.returncode == 130
    assert (len(trees), len({tree.name for tree in trees})) == (2, 1)
    wait_until(lambda: not psutil.pid_exists(int((project.outside / "stalled").read_text())))
    assert len(project.calls) == 12  # of the 16 that were sent, four never left the queue
    assert project.json("status")["spent"]["rollouts"] == len(stored_trials(project)) >= 6


@pytest.mark.parametrize(
    "sandbox",
    [engine.IMAGE, {"dockerfile": "evals/Dockerfile"}, None],
    ids=["image", "dockerfile", "built-in"],
)
def test_the_sandbox_holds_on_a_worker_and_lets_model_calls_reach_the_gateway(
    project, cluster, monkeypatch, sandbox
):
    engine.connect()
    project.write({"evals/Dockerfile": f"FROM {engine.IMAGE}\n"})
    held = "! touch /x"
    held += " && [ $(id -u) != 0 ] && [ ! -e evals/dev.jsonl ]" if sandbox else ""
    listeners = []

    def answer(request):
        """On one machine the bot's own port would work too, so see whose the agent has called."""
        port = urlsplit(request["user"]).port
        listening = (c for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN)
        listeners.extend(psutil.Process(c.pid).name() for c in listening if c.laddr.port == port)
        return {"content": "Yes."}

    with AgentsProvider(answer) as provider:
        use_shell_agent(project, provider, monkeypatch, f"{held} && echo 0.5")
        address = cluster.address if sandbox else cluster.client_address
        project.configure(ray=address, sandbox=sandbox)

        assert project.json("check")["trial"]["score"] == 0.5
    assert askers(provider) == {"setup", "task"}
    assert set(listeners) == {"ray::run_batch"}


def test_a_cluster_that_is_down_is_an_outage(project):
    need(importlib.util.find_spec("ray"), "needs the extra `ray`")
    project.configure(ray="127.0.0.1:9")

    assert "Could not reach Ray at 127.0.0.1:9" in project.evolve("run", status=3).stderr
    assert not project.calls


def test_a_node_that_is_killed_midway_loses_nothing(project, cluster, tmp_path):
    """Last, since it leaves the cluster with one worker."""
    local = Project(tmp_path / "local")
    for each, address in ((local, None), (project, cluster.address)):
        each.configure(ray=address, runner={"jobs": 4})
        each.world(seconds=0.2 if address else 0)
        each.will_propose(STEPS[0] | {"write": {"agent/behaviour.json": '{"solves": 9}'}})
    run = project.start("run")
    wait_until(lambda: sum("/two/" in call["cwd"] for call in project.calls) >= 5, 90)
    # An answer that is still on its way to the head would die with the node, so let those arrive.
    cluster.freeze("two", "evals/run.py")
    wait_until(lambda: project.json("status")["spent"]["rollouts"] >= len(project.calls) - 2)

    cluster.kill("two")
    said = run.communicate(timeout=120)[1]

    assert run.returncode == 0, said
    assert "A worker was lost" in said
    assert [c["score"] for c in project.log()] == [c["score"] for c in local.run()]
    assert scores(project) == scores(local)
    assert len(project.calls) <= len(local.calls) + 2  # only what was under way on that node


def test_an_agent_in_a_subfolder_runs_there(project, cluster):
    alpha = project.copy_to("alpha")
    alpha.configure(ray=cluster.address, runner={"setup": "test -f agent/system.md -a ! -d alpha"})

    assert alpha.run(behave(solves=9))[0]["verdict"] == "accepted"
    assert all(call["cwd"].endswith("/alpha") for call in project.calls)


def test_a_workers_runner_is_confined_and_a_denial_is_named(project, cluster):
    with_code(project, probe(project))
    project.configure(ray=cluster.address)
    project.evolve("check")
    assert what_worked(project) == {"own folders"}

    project.commit({"agent/code.py": f"open({str(secret := project.root / 'evolve.yaml')!r})"})

    assert f"`sandbox: {{read: [{secret}]}}`" in project.evolve("run", status=3).stderr
    assert stored_trials(project) == []
