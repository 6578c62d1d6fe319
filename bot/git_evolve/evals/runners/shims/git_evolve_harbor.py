"""A Harbor plug-in that reports each trial as it ends, so that an interrupt loses none."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from git_evolve_report import report


class Reporter:
    """Tells the bot of each Harbor trial as it ends, so that an interrupt loses none."""

    async def on_job_start(self, job: Any) -> None:
        job.on_trial_ended(self._report)

    async def on_job_end(self, job_result: Any) -> None:
        """Harbor asks for it."""

    async def _report(self, event: Any) -> None:
        folder = Path(event.config.trials_dir, event.trial_name)

        def read(pattern: str) -> list[str]:
            paths = [*folder.glob(pattern), *sorted(folder.glob(f"steps/*/{pattern}"))]
            return [path.read_text("utf-8", "replace") for path in paths]

        report(
            {
                "id": event.result.task_id.get_name().rpartition("/")[2],
                "result": json.loads((folder / "result.json").read_bytes()),
                "trajectories": read("agent/trajectory.json"),
                "verifier_output": "\n".join(read("verifier/test-stdout.txt"))[-100_000:],
            }
        )
