"""Settings that a user wrote, and that have no effect beside the others.

They get a warning and not an error, since a config that ran once must keep running.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from git_evolve.config.parsing import Document, Section
from git_evolve.config.policy import EditBudget, Layer, Policy, Steering
from git_evolve.config.programs import Grader, Model
from git_evolve.config.schema import Config, Proposer

Idle = tuple[Iterable[str], str]
"""Keys, and why they have no effect."""

_READ_BY_THE_LOOP = {
    *("rounds", "rollouts_per_task", "parent", "candidates"),
    *(f"curriculum.{key}" for key in ("kind", "failures", "successes", "pass_score")),
    *(f"edits.{key}" for key in EditBudget.model_fields),
    *(f"steering.{key}" for key in Steering.model_fields),
    *("critic.model_review", "critic.repairs"),
    *(f"gate.{key}" for key in ("kind", "trials", "max_missing", "z", "max_token_growth")),
}
_READ_BY_AUDIT = (
    "error_rate",
    "margin",
    "max_rollouts",
    "free_token_growth",
    "token_growth_per_gain",
)
_OF_A_PROCESS = ("env", "timeout_seconds", "jobs", "batch_size", "retries", "backoff_seconds")


def unused_in_config(config: Config, document: Document) -> list[str]:
    reasons = {key: why for keys, why in _idle_in_config(config) for key in keys}
    return [
        _warning(document, key, why) for key, why in reasons.items() if document.has(key.split("."))
    ]


def unused_in_policy(
    policy: Policy, layers: Sequence[Layer], read_by_parts: Collection[str], config: Config
) -> list[str]:
    """Each key is named once, in the layer whose value holds."""
    reasons = {
        key: why for keys, why in _idle_in_policy(policy, read_by_parts, config) for key in keys
    }
    warnings = []
    for layer in (layer for layer in layers if not layer.is_shipped):
        is_whole = layer is layers[-1]  # it extends nothing, so it has to give the required keys
        for key, is_required in _policy_keys():
            if (
                key in reasons
                and layer.document.has(key.split("."))
                and not (is_whole and is_required)
            ):
                warnings.append(_warning(layer.document, key, reasons.pop(key)))
    return warnings


def _warning(document: Document, key: str, why: str) -> str:
    return document.remark(key.split("."), f"has no effect {why}. You can remove it.")


def _idle_in_config(config: Config) -> Iterator[Idle]:
    if config.tasks.evolve:
        yield ["tasks.split"], "beside `tasks.evolve`, since the files are the splits"
    if config.runner.kind == "per_task":
        yield ["runner.batch_size"], "for `kind: per_task`, which starts one command for each task"
    if config.runner.kind not in ("jsonl", "function"):
        yield (
            ["runner.persistent"],
            f"for `kind: {config.runner.kind}`, whose tool ends after a batch",
        )
    elif config.runner.persistent:
        yield ["runner.batch_size"], "with `persistent: true`, which gives one task at a time"
    if grader := config.grader:
        yield from _under("grader", _idle_in_grader(grader))
    if proposer := config.proposer:
        yield from _under("proposer", _idle_in_proposer(proposer))
        if not (proposer.agent or proposer.command or proposer.model):
            yield ["instructions"], "for the `search` proposer, which reads no text"
    yield from _under("model", _idle_in_model(config.model))


def _idle_in_grader(grader: Grader) -> Iterator[Idle]:
    if grader.rule:
        yield _OF_A_PROCESS, f"for the `{grader.rule[0]}` grader, which starts no program"
    if grader.rule and (grader.numeric or grader.choice):
        yield ["ignore_case"], f"for the `{grader.rule[0]}` grader"
    yield from _under("model", _idle_in_model(grader.model))


def _idle_in_proposer(proposer: Proposer) -> Iterator[Idle]:
    if proposer.agent or not proposer.model:
        yield ["max_rollouts"], "unless the proposer is a `model`"
    if agent := proposer.agent:
        used = {"name", "price"} if agent == "codex" else {"name"}
        keys = (f"model.{key}" for key in Model.model_fields if key not in used)
        yield keys, f"for `agent: {agent}`, which is given only the model's name"
        if agent == "codex":
            yield ["max_turns"], "for `agent: codex`, which takes no limit on turns"
    elif proposer.command:
        yield ["max_turns"], "for a `command` proposer"
    elif proposer.model:
        yield ["env", "usd_per_call"], "for a `model` proposer, which starts no program"
        yield ["timeout_seconds"], "for a `model` proposer, which reads `model.timeout_seconds`"
        yield from _under("model", _idle_in_model(proposer.model))
    else:
        yield ["env", "timeout_seconds", "usd_per_call", "max_turns"], "for the `search` proposer"


def _idle_in_model(model: Model | None) -> Iterator[Idle]:
    if model and model.provider != "vertex":
        keys = ["project"] if model.provider == "bedrock" else ["project", "region"]
        yield keys, f"with `provider: {model.provider}`"


def _idle_in_policy(
    policy: Policy, read_by_parts: Collection[str], config: Config
) -> Iterator[Idle]:
    unread = {key for key, _ in _policy_keys()} - _READ_BY_THE_LOOP - {*read_by_parts}
    gate = f"with `gate.kind: {policy.gate.kind}`"
    yield unread, f"{gate} and `parent: {policy.parent}`"
    yield (key for key in unread if key.startswith(("gate.", "critic."))), gate
    yield unread & {f"gate.{key}" for key in _READ_BY_AUDIT}, f"{gate}, except on `audit`"
    curriculum = f"with `curriculum.kind: {policy.curriculum.kind}` as it is set up here"
    yield (key for key in unread if key.startswith("curriculum.")), curriculum
    if config.budget.rollouts is not None and policy.rounds:  # without rounds, it is required
        yield ["rollouts_per_task"], "beside `budget.rollouts`"
    if policy.edits.anneal and not policy.rounds and "edits.anneal" not in read_by_parts:
        yield ["edits.anneal", "edits.min", "edits.reach_min"], "with `rounds: null`"
    if not policy.edits.anneal:
        yield ["edits.min", "edits.reach_min"], "with `edits.anneal: false`"
    if not policy.steering.explore_slots:
        yield ["steering.stall_window"], "with `steering.explore_slots: 0`"
    if policy.critic.model_review and config.model is None:
        yield ["critic.model_review"], "without a `model` in evolve.yaml"


def _policy_keys() -> Iterator[tuple[str, bool]]:
    """Each with whether it is required."""
    for name, field in Policy.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            inner = field.annotation.model_fields.items()
            yield from ((f"{name}.{key}", each.is_required()) for key, each in inner)
        else:
            yield name, field.is_required()


def _under(section: str, found: Iterable[Idle]) -> Iterator[Idle]:
    return (([f"{section}.{key}" for key in keys], why) for keys, why in found)
