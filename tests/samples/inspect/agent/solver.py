from agent import answer
from inspect_ai.model import ModelOutput, ModelUsage


def reply(messages, *_):
    output = ModelOutput.from_content("mockllm/model", f"replied {answer(messages[-1].text)}")
    output.usage = ModelUsage(
        input_tokens=60, input_tokens_cache_read=30, output_tokens=10, total_cost=0.01
    )
    return output
