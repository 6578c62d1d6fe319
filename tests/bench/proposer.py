"""A real local model as the proposer, on the demo's agent."""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

import yaml
from common import OUTPUT, Quiet, clean_environment, commit, print_table
from local_model import converted, serving

from git_evolve.commands.heldout import TestPlan, test
from git_evolve.commands.run import run
from git_evolve.demo.repository import DemoPlan, prepare, serve_model
from git_evolve.views.reports import describe_test

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
ROLLOUTS = 500


class Spoken(Quiet):
    def say(self, text):
        print(text, file=sys.stderr, flush=True)

    warn = say


def play(root, url, proposals, tools):
    plan = DemoPlan(None, 0, None, "default", None, 0)
    prepare(root, plan, Spoken())
    config = yaml.safe_load((root / "evolve.yaml").read_text())
    model = {"name": "smollm2", "provider": "openai", "base_url": url, "max_tokens": 300}
    config |= {"proposer": {"model": model | {"tools": tools}}, "policy": "default"}
    config["budget"] = {"rollouts": ROLLOUTS, "proposals": proposals}
    commit(root, {"evolve.yaml": yaml.safe_dump(config, sort_keys=False)})
    repo = prepare(root, plan, Quiet())
    with serve_model(repo, Quiet()):
        return run(repo, "main", Spoken()), test(repo, "main", TestPlan("evolve/main"), Spoken())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="The folder that holds llama-server")
    parser.add_argument("--proposals", type=int, default=6)
    parser.add_argument("--tools", action="store_true", help="Offer it tools first")
    parser.add_argument("--keep", type=Path, help="A folder for the run; given again, it resumes")
    arguments = parser.parse_args()
    cache = os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    programs = arguments.programs.resolve()
    weights = converted(MODEL, Path(cache, "git-evolve"), programs)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with clean_environment() as home, serving(weights, programs, OUTPUT / "llama.log") as url:
        state, result = play(
            arguments.keep or home / "demo", url, arguments.proposals, arguments.tools
        )
    drafts = [each for slot in state.slots.values() for each in slot.proposals if each.commit]
    verdicts = Counter(c.verdict.outcome for c in state.candidates if c.verdict)
    counts = {"Proposals": state.spent.proposals, "Valid drafts": len(drafts)}
    counts |= {"Screened": verdicts["screened"], "Could not run": verdicts["invalid"]}
    counts |= {"Promoted": verdicts["accepted"], "Rollouts": state.spent.rollouts}
    print_table(list(counts), [counts.values()])
    print(describe_test(result))


if __name__ == "__main__":
    main()
