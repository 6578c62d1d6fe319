"""The model judge: a grader that speaks the JSON Lines protocol, in a process of its own."""

import atexit
import gc
import json
import sys
from typing import Any

from pydantic import BaseModel, ConfigDict

from git_evolve.budget.ledger import Ledger
from git_evolve.concurrency import run_async
from git_evolve.config import programs, schema
from git_evolve.errors import EvolveError
from git_evolve.evals.protocol import UNUSABLE
from git_evolve.llm.client import Model, Purpose, prompt, tagged
from git_evolve.llm.messages import Unusable
from git_evolve.progress import Silent


class _Grade(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str
    score: float


async def judge(model: Model, rubric: str, request: dict[str, Any]) -> dict[str, Any]:
    model.ledger = ledger = Ledger(schema.Budget())
    parts = {"rubric": rubric, "task": request["task"], "output": request["output"]}
    question = "\n\n".join(tagged(name, part) for name, part in parts.items())
    said: dict[str, Any]
    try:
        grade = await model.ask_for(_Grade, Purpose("grader"), prompt("judge"), question)
        if isinstance(grade, Unusable):
            said = {UNUSABLE: f"the judge gave no grade: {grade.detail}"}
        else:
            said = {"score": grade.score, "feedback": grade.reason}
    except EvolveError as error:
        said = {"error": str(error)}
    return said | {"tokens": ledger.spent.tokens, "usd": ledger.spent.known_usd}


def main() -> None:
    gc.set_threshold(100_000)  # as `git-evolve` does, or importing an SDK takes a third longer
    atexit.register(gc.freeze)
    settings, rubric = programs.Model.model_validate_json(sys.argv[1]), sys.argv[2]
    model = Model(settings, Ledger(schema.Budget()), Silent())
    for request in map(json.loads, sys.stdin):
        name = {"id": request["id"], "trial": request["trial"]}
        print(json.dumps(name | run_async(judge(model, rubric, request))), flush=True)


if __name__ == "__main__":
    main()
