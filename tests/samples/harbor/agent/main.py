import json

from agent import answer
from harbor.agents.base import BaseAgent


class Agent(BaseAgent):
    @staticmethod
    def name():
        return "reverser"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def run(self, instruction, environment, context):
        reply = answer(instruction.split()[-1])
        command = f"echo {reply} > reply.txt"
        await environment.exec(command)
        context.n_input_tokens, context.n_output_tokens, context.cost_usd = 90, 10, 0.01
        call = {"tool_call_id": "1", "function_name": "bash", "arguments": {"command": command}}
        steps = [
            {"step_id": 1, "source": "user", "message": instruction},
            {"step_id": 2, "source": "agent", "message": f"replied {reply}", "tool_calls": [call]},
        ]
        agent = {"name": self.name(), "version": self.version()}
        trajectory = {"schema_version": "ATIF-v1.8", "agent": agent, "steps": steps}
        (self.logs_dir / "trajectory.json").write_text(json.dumps(trajectory))
