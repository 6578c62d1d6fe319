"""Policies: which method searches, and its numbers. The values live in `policies/`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from git_evolve.config.parsing import Document, Section, suggest, without_blanks
from git_evolve.records import CostMeasure

ReadFile = Callable[[str], bytes | None]


class Curriculum(Section):
    """How the bot chooses the failing tasks that the next edit should fix."""

    kind: Literal["survey", "whole_suite", "patterns", "epochs", "easy_to_hard"]
    failures: int = Field(ge=1)
    successes: int = Field(ge=0)
    # The rest is for the kinds that work in batches; policies/activesaddler.yaml explains it.
    batch: int = Field(3, ge=1)
    pass_score: float = Field(0.5, gt=0, le=1)
    phases: bool = True
    arms: Literal["pattern", "category", "task"] = "pattern"
    priority: Literal["rated", "uniform"] = "rated"
    temperature: float = Field(0.15, gt=0)
    min_probability: float = Field(0, ge=0, lt=1)
    activity_rate: float = Field(0.9, gt=0, le=1)
    draw_every: int | None = Field(None, ge=1)
    retire_after: int | None = Field(3, ge=2)
    order_by: Literal["task", "category"] = "task"
    order_passes: int = Field(5, ge=1)
    category_field: str = "category"


class EditBudget(Section):
    """How many edits, and how many changed lines, one proposed change may hold."""

    min: int = Field(ge=1)
    max: int = Field(ge=1)
    anneal: bool
    reach_min: bool
    max_changed_lines: int = Field(ge=1)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max}). Lower min.")
        return self


class Steering(Section):
    """How the results of earlier edits guide what is proposed next."""

    history: bool
    prune_window: int | None = Field(ge=1)
    stall_window: int = Field(ge=1)
    explore_slots: int = Field(ge=0)


class Critic(Section):
    """How a proposed change is checked for leaked answers and breakage before it is scored."""

    model_review: bool
    repairs: int = Field(ge=0)
    smoke_tasks: int = Field(ge=0)


class Gate(Section):
    """How a proposed change is measured, and how much better it must be to be accepted."""

    kind: Literal["sequential", "rrsi", "greedy", "batch"]
    trials: int = Field(ge=1)
    max_missing: float = Field(ge=0, lt=1)
    noise_band: float | None = Field(ge=0)
    z: float = Field(gt=0)
    free_token_growth: float = Field(ge=0)
    token_growth_per_gain: float = Field(ge=0)
    score_weight: float = Field(ge=0)
    cost_weight: float = Field(ge=0)
    novelty_weight: float = Field(ge=0)
    max_token_growth: float | None = Field(None, ge=0)
    # The rest is for the sequential gate; policies/default.yaml explains it, and `Mixes` too.
    error_rate: float = Field(0.05, gt=0, le=0.05)
    run_error_rate: float = Field(0.1, gt=0, lt=1)
    margin: float = Field(0.05, ge=0, lt=1)
    max_rollouts: int = Field(480, ge=2)
    _cost: CostMeasure = PrivateAttr("tokens")
    _point_worth: float | None = PrivateAttr(None)

    @property
    def cost(self) -> CostMeasure:
        """What the keys above that speak of tokens apply to. It comes from `evolve.yaml`."""
        return self._cost

    def at_cost(self, level: float | None) -> Self:
        """For a rollout that costs so much. It matters where `point_worth` is an amount."""
        if self._point_worth is None or not level:
            return self
        return self.model_copy(update={"token_growth_per_gain": 100 * self._point_worth / level})


class Mixes(Section):
    """How the default policy shares out its budget, and what it expects of an untried edit."""

    survey_share: float = Field(gt=0, lt=1)
    proof_share: float = Field(gt=0, lt=1)
    drafting_share: float = Field(gt=0, le=1)
    kept_out_share: float = Field(ge=0, lt=1)
    rollouts_per_candidate: int = Field(ge=1)
    rollouts_per_task: int = Field(ge=1)
    tasks_per_mix: int = Field(ge=1)
    undecided: int = Field(ge=1)
    aimed_effect: float = Field(ge=0)
    aimed_spread: float = Field(gt=0)
    broad_spread: float = Field(gt=0)
    luck: float = Field(ge=0)
    noise_floor: float = Field(gt=0)
    least_gain: float = Field(ge=0)

    @model_validator(mode="before")
    @classmethod
    def _tuned_values(cls, given: object) -> object:
        """Every policy starts from the default one's, since `audit` and `front` use them."""
        return _tuned() | given if isinstance(given, dict) else given


class Policy(Section):
    """The method by which the bot searches for a better harness, and its settings."""

    rounds: int | None = Field(ge=1)
    rollouts_per_task: int | None = Field(None, ge=1)
    parent: Literal["incumbent", "leaders", "evolve"] = "incumbent"
    candidates: int = Field(ge=1)
    curriculum: Curriculum
    edits: EditBudget
    steering: Steering
    critic: Critic
    gate: Gate
    mixes: Mixes = Field(default_factory=lambda: Mixes.model_validate({}))

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.rounds is None and self.rollouts_per_task is None:
            raise ValueError("would never end. Set `rounds` or `rollouts_per_task`.")
        return self

    def paying_in(self, cost: CostMeasure, point_worth: float | str | None) -> Self:
        """With those two keys of `evolve.yaml`. A worth that is text is a percentage."""
        terms: dict[str, float] = {} if point_worth is None else {"free_token_growth": 0}
        if isinstance(point_worth, str):
            terms["token_growth_per_gain"], point_worth = float(point_worth.rstrip("%")), None
        gate = self.gate.model_copy(update=terms)
        gate._cost, gate._point_worth = cost, point_worth
        return self.model_copy(update={"gate": gate})


@dataclass(frozen=True)
class Layer:
    """One mapping in a chain of policies that extend each other."""

    document: Document
    is_shipped: bool


def shipped_policies() -> dict[str, bytes]:
    files = resources.files("git_evolve").joinpath("policies").iterdir()
    return {f.name.removesuffix(".yaml"): f.read_bytes() for f in files if f.name.endswith(".yaml")}


@cache
def _tuned() -> dict[str, Any]:
    return dict(Document.parse("default", shipped_policies()["default"]).data["mixes"])


def load_policy(source: Document, read: ReadFile) -> Policy:
    """Resolve a shipped name, a path for `read`, or a mapping with `extends`."""
    return merge_layers(read_layers(source, read))


def read_layers(source: Document, read: ReadFile, chain: tuple[str, ...] = ()) -> list[Layer]:
    """The policy's own mapping, and then each that it extends."""
    if isinstance(source.data, str):
        return read_layers(_open(source, read, chain), read, (*chain, source.data))
    if not isinstance(source.data, dict):
        raise source.error((), "should be a policy's name, a path, or a mapping with `extends`.")
    layer = Layer(source, bool(chain) and chain[-1] in shipped_policies())
    if (parent := source.data.get("extends", "default")) is None:
        return [layer]
    return [layer, *read_layers(source.inside("extends", parent), read, chain)]


def merge_layers(layers: Sequence[Layer]) -> Policy:
    """Each layer is checked by itself, so that a mistake is reported in the file that made it."""
    own = layers[0].document
    inherited = merge_layers(layers[1:]).model_dump() if layers[1:] else {}
    settings = {key: value for key, value in own.data.items() if key != "extends"}
    return replace(own, data=_merge(inherited, without_blanks(Policy, settings))).validate(Policy)


def policy_name(source: object) -> str:
    if isinstance(source, dict):
        return f"{source.get('extends', 'default')} (adjusted)"
    return str(source)


def _open(source: Document, read: ReadFile, chain: tuple[str, ...]) -> Document:
    name, shipped = source.data, shipped_policies()
    if name in chain:
        raise source.error((), f"'{name}' extends itself. Extend another policy.")
    if name in shipped:
        return Document.parse(f"policies/{name}.yaml", shipped[name])
    if (content := read(name)) is None:
        problem = f"'{name}' is neither a shipped policy nor a committed file."
        raise source.error((), f"{problem} {suggest(name, shipped)}")
    return Document.parse(name, content)


def _merge(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: _merge(base.get(key), value) for key, value in changes.items()}
    return changes
