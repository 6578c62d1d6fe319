"""A policy's verdict on trials that are all in hand."""

from collections.abc import Mapping, Sequence

from git_evolve.config.policy import Policy
from git_evolve.config.schema import Guard
from git_evolve.records import Measurement, Trial, Verdict
from git_evolve.rules import acceptance, paired, statistics
from git_evolve.rules.paired import Pair
from git_evolve.rules.sequential import Look, Plan


def judge_pairs(
    policy: Policy,
    guards: Mapping[str, Guard],
    pairs: Sequence[Pair],
    *,
    growth: float = 0,
    best: float = 0,
    noise_sd: float | None = None,
    novelty: int = 0,
) -> Verdict:
    """`growth` is the base's since the run's start. The other three are for RRSI's rule."""
    gate = policy.gate
    if gate.kind == "sequential":
        tasks = len({pair.task for pair in pairs})
        plan = Plan(policy, guards, tasks, (len(pairs),), gate.error_rate, growth)
        verdict = Look(plan, 0, pairs).verdict()
        assert verdict is not None
        return verdict
    before = _measurement(pairs, [pair.base for pair in pairs])
    after = _measurement(pairs, [pair.candidate for pair in pairs])
    comparison = paired.compare(pairs, statistics.Z_90)
    if noise_sd is None:
        variance = statistics.trial_variance(before)
        variance = statistics.COIN_VARIANCE if variance is None else variance
        noise_sd = statistics.noise_sd(variance, len(pairs))
    ruling = acceptance.judge_greedy(comparison)
    if gate.kind == "rrsi":
        band = gate.z * noise_sd if gate.noise_band is None else gate.noise_band
        best = max(best, comparison.base)
        ruling = acceptance.judge_rrsi(
            comparison, gate, best=best, noise_band=band, novelty=novelty
        )
    if ruling.admissible:
        trials = ((pair.task, pair.candidate) for pair in pairs)
        ruling = (
            acceptance.check_must_pass(trials, policy.curriculum.pass_score)
            or acceptance.check_guards(guards, before, after)
            or acceptance.check_growth(growth, comparison.tokens, gate.max_token_growth)
            or ruling
        )
    return ruling.verdict(comparison)


def _measurement(pairs: Sequence[Pair], trials: Sequence[Trial]) -> Measurement:
    by_task: dict[str, list[Trial]] = {}
    for trial in trials:
        by_task.setdefault(trial.task, []).append(trial)
    tasks = list(dict.fromkeys(pair.task for pair in pairs))
    return Measurement(tasks, max(map(len, by_task.values())), by_task)
