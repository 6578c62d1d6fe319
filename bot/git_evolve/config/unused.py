"""Settings that do not go together, or that have no effect beside the others."""

from collections.abc import Iterable, Iterator, Sequence

from git_evolve.config.parsing import Document
from git_evolve.config.policy import Layer, Policy
from git_evolve.config.programs import Grader, Model
from git_evolve.config.schema import Config, Proposer

Idle = tuple[Iterable[str], str]
"""Keys, and why they have no effect."""

_FITS: dict[str, dict[str, tuple[str, ...]]] = {
    "sequential": {
        "curriculum.kind": ("survey", "whole_suite"),
        "parent": ("leaders", "incumbent"),
    },
    "batch": {
        "curriculum.kind": ("patterns", "epochs", "easy_to_hard"),
        "parent": ("evolve", "incumbent"),
    },
    "rrsi": {"curriculum.kind": ("whole_suite",), "parent": ("incumbent",)},
    "greedy": {"curriculum.kind": ("whole_suite",), "parent": ("incumbent",)},
}
"""By `gate.kind`, the values of the other two keys that work with it."""
_ONLY_FOR = {
    ("sequential",): ("mixes", "gate.run_error_rate"),
    ("rrsi",): ("gate.score_weight", "gate.cost_weight", "gate.novelty_weight"),
    ("rrsi", "greedy"): ("gate.noise_band",),
    ("batch", "sequential"): ("curriculum.batch", "curriculum.arms", "curriculum.activity_rate"),
    ("batch",): tuple(
        f"curriculum.{key}"
        for key in (
            "priority",
            "temperature",
            "min_probability",
            "draw_every",
            "retire_after",
            "order_by",
            "order_passes",
        )
    ),
}
"""By the values of `gate.kind`, the keys that only those read."""
_OF_A_PROCESS = ("env", "timeout_seconds", "jobs", "batch_size", "retries", "backoff_seconds")


def unused_in_config(config: Config, document: Document) -> list[str]:
    """Returns a warning for each setting without effect. None is refused, as no result changes."""
    idle = {key: why for keys, why in _idle_in_config(config) for key in keys}
    return [
        document.remark(key.split("."), f"has no effect {why}. You can remove it.")
        for key, why in idle.items()
        if document.has(key.split("."))
    ]


def check_policy(policy: Policy, layers: Sequence[Layer]) -> None:
    """Raises for a key of another method, since its author expects a rule that does not apply."""
    kind = policy.gate.kind
    for key, value in (("curriculum.kind", policy.curriculum.kind), ("parent", policy.parent)):
        if value not in (fitting := _FITS[kind][key]):
            # Of the two keys, the one that was written last is the likely mistake.
            places = ((each.document, k.split(".")) for each in layers for k in (key, "gate.kind"))
            document, path = next(place for place in places if place[0].has(place[1]))
            method = {"sequential": "default", "batch": "activesaddler"}.get(kind, "rrsi-capped")
            raise document.error(
                path,
                f"`{key}: {value}` does not work with `gate.kind: {kind}`. Set {key} to "
                f"{' or '.join(fitting)}, or start from `extends: {method}`.",
            )
    # The last layer extends nothing, so it has to give every key.
    for layer in (layer for layer in layers[:-1] if not layer.is_shipped):
        for kinds, keys in _ONLY_FOR.items():
            for path in (key.split(".") for key in keys if kind not in kinds):
                if layer.document.has(path):
                    problem = f"has no effect with `gate.kind: {kind}`. Remove it."
                    raise layer.document.error(path, problem)


def _idle_in_config(config: Config) -> Iterator[Idle]:
    if config.tasks.evolve:
        yield ["tasks.split"], "beside `tasks.evolve`, since the files are the splits"
    if (kind := config.runner.kind) in ("per_task", "agent"):
        yield ["runner.batch_size"], f"for `kind: {kind}`, which starts one command for each task"
    if config.runner.agent in (None, "codex"):
        yield ["runner.max_turns"], "unless `runner.agent` is claude-code or mini-swe-agent"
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
        if proposer.search:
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
        why = f"for the `{'external' if proposer.external else 'search'}` proposer"
        yield ["env", "timeout_seconds", "usd_per_call", "max_turns"], why


def _idle_in_model(model: Model | None) -> Iterator[Idle]:
    if model and model.provider != "vertex":
        keys = ["project"] if model.provider == "bedrock" else ["project", "region"]
        yield keys, f"with `provider: {model.provider}`"


def _under(section: str, found: Iterable[Idle]) -> Iterator[Idle]:
    return (([f"{section}.{key}" for key in keys], why) for keys, why in found)
