"""A scripted model for mini-swe-agent."""

from pathlib import Path

from minisweagent.models.test_models import DeterministicModel, make_output

DONE = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class RateLimitError(Exception):
    pass


class Scripted(DeterministicModel):
    def __init__(self, **settings):
        super().__init__(outputs=[], observation_template=settings["observation_template"])

    def query(self, messages, **_):
        prompt = messages[1]["content"]
        word = prompt.partition("\n")[0].split()[-1]
        if (outage := Path.home() / "meter/outage").exists():
            outage.unlink(missing_ok=True)
            raise RateLimitError
        # Unless it is told where, it writes to the wrong file.
        name = "reply.txt" if "reply.txt" in prompt or len(word) < 4 else "out.txt"
        command = DONE if len(messages) > 2 else f"echo {word[::-1]} > {name}"
        output = make_output("On it.", [{"command": command}], cost=0.005)
        tokens = sum(len(str(message["content"])) for message in messages) // 4
        output["extra"]["response"] = {"usage": {"total_tokens": tokens}}
        return output
