"""What outside scripts and stored runs rely on. Lines are added here, and never changed."""

import click
import pytest

from git_evolve.cli.main import main
from support.project import fixing

FLAGS = """\
demo: --tasks --sample --model --policy --rounds --seed --json
init: --harness --tasks --runner --github --action
check: --json
tasks: --json
schema:
run: --name --policy --rounds --seed --minutes --usd --remote --json
screen: --base --json
review: --base --seed --require-gain --reuse-hours --policy --json
test: --name --tasks --runner --env --trials --fresh --json
rejudge: --name --policy --json
audit: --name --json
status: --name --json
log: --name --run --verdict --component --pattern --graph -n --max-count --json
show: --name --json
blame: --json
report: --name -o --output --trials --json
pattern:
pattern list: --query --name --json
pattern show: --name --json
pattern score: --name --json
pattern scenarios: --name --json
pattern history: --name --json
pattern register: --name --json
pattern tag: --cause --name --json
pattern rate: --severity --fixability --breadth --side-effect --rationale --name --json
pattern decide: --rationale --name --json
pattern merge: --name --json
pattern retire: --name --json
approve: --name --reason --json
revert: --name --reason --json
waive: --reason --withdraw --json
gc: --days --json
sync: --remote --no-push --traces --json
pr: --name --remote --base --each --json
action: --name --minutes --usd --rounds --each --traces --require-gain --reuse-hours --push-seconds
hook:
hook pre-commit:
hook pre-push:
"""
NOTE = "verdict reason hypothesis component score.base score.candidate score.low score.high "
NOTE += "cost.tokens cost.rollouts cost.usd commit findings "
ENTRY = NOTE + "run candidate round branch parent patterns "
KEYS = {
    "status": "run incumbent spent.rollouts spent.proposals spent.usd branch start policy budget "
    "rounds score.start score.incumbent noise_band verdicts turned_down proposals accounts "
    "usd.agent usd.optimizer rollouts_by_step curriculum stack.candidates stack.commit "
    "stack.branch stack.score stack.reason held flags spent_on_tests stopped",
    "log --run main --verdict accepted": ENTRY + "token_interval.low token_interval.high",
    "show 4": ENTRY + "fixed broken diff audits.verdict evidence.of evidence.verdict "
    "evidence.reason evidence.recomputed.method evidence.recomputed.score.low "
    "evidence.recomputed.tokens evidence.recomputed.standard_error evidence.recomputed.widths "
    "evidence.recomputed.checks.check evidence.recomputed.checks.holds evidence.recomputed.agrees "
    "evidence.recomputed.tasks.id evidence.recomputed.tasks.split evidence.recomputed.tasks.base "
    "evidence.recomputed.tasks.candidate",
    "blame evolve/main agent/system.md": "line text commit edit.run edit.candidate edit.commit "
    "edit.verdict edit.reason edit.hypothesis edit.component edit.score edit.tokens "
    "edit.own_tokens edit.stack edit.audit",
    "report": "run page trials",
    "review mine --base main": NOTE + "fixed broken reviewed_against",
    "screen candidate/main/3-a-worked-example-shows-how --base main": "findings.kind "
    "findings.path findings.line findings.message",
    "test": "tasks trials score.base score.candidate score.low score.high cost.tokens "
    "cost.rollouts cost.usd base candidate start commit suite base_twice looks",
    "pattern list": "id label tasks status",
    "rejudge": "commit candidate was verdict reason pairs",
    "tasks": "id split task",
    "gc": "traces branches containers",
}


def flags_of(command, name=""):
    """A line for each command, as FLAGS has them."""
    if name:
        yield name, {flag for p in command.params if isinstance(p, click.Option) for flag in p.opts}
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags_of(inner, f"{name} {word}".strip())


def keys_of(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, prefix)}
    items = value.items() if isinstance(value, dict) else ()
    return {
        found for key, item in items for found in (prefix + key, *keys_of(item, f"{prefix}{key}."))
    }


def test_the_commands_and_their_flags():
    lines = (line.partition(":") for line in FLAGS.replace("\n ", " ").splitlines())

    assert dict(flags_of(main)) == {name: set(flags.split()) for name, _, flags in lines}


@pytest.mark.parametrize("command", KEYS)
def test_the_keys_of_json(finished, command):
    printed = finished.lines(*command.split(), status=int(command.startswith("screen")))

    assert set(KEYS[command].split()) - keys_of(printed) == set()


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
