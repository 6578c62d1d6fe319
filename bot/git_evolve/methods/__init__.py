"""The ways to search for a better harness. Each decides what to do, and has the engine do it."""

from git_evolve.config.policy import Policy
from git_evolve.engine.core import Method
from git_evolve.project.base import Project


def method_for(project: Project, policy: Policy) -> Method:
    """They are imported late, since only the default one needs numpy."""
    if policy.gate.kind == "sequential":
        from git_evolve.methods.mixes.method import MixesMethod

        return MixesMethod(project, policy)
    if policy.gate.kind == "batch":
        from git_evolve.methods.activesaddler.method import ActiveSaddler

        return ActiveSaddler(project, policy)
    from git_evolve.methods.rrsi import Greedy, Rrsi

    return (Rrsi if policy.gate.kind == "rrsi" else Greedy)(project, policy)
