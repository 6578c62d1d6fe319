from agent.solver import reply
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import get_model
from inspect_ai.scorer import match


@task
def words():
    return Task(
        dataset=json_dataset("tasks.jsonl", FieldSpec(input="word", target="answer")),
        scorer=match(),
        model=get_model("mockllm/model", custom_outputs=reply),
    )
