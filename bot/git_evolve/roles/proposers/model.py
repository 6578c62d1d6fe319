"""The model proposer: Claude as an agent that reads traces and edits the harness."""

from dataclasses import dataclass

from git_evolve.config.schema import Config
from git_evolve.llm.client import Model, Purpose, tagged
from git_evolve.llm.tool_loop import work
from git_evolve.project.drafts import DraftFolder
from git_evolve.roles.analyst import render_example
from git_evolve.roles.brief import Brief, Proposal
from git_evolve.roles.prompting import prompt
from git_evolve.roles.proposers.tools import Toolbox

_HISTORY_EDITS = 100


@dataclass
class ModelProposer:
    """Drafts edits by giving a language model tools to read traces and change the harness."""

    model: Model
    config: Config
    max_turns: int
    reads_analysis: bool = True
    aims: bool = True
    must_explore: bool = True
    replays: bool = True

    def reserve(self) -> None:
        """Each of its model calls is reserved for by itself."""

    def propose(self, brief: Brief, folder: DraftFolder) -> Proposal:
        toolbox = Toolbox(brief, folder)
        purpose = Purpose("proposer", brief.candidate, brief.attempt)
        fault = work(
            self.model,
            purpose,
            f"{prompt('proposer')}\n{prompt('proposer_tools')}",
            [self._evidence(brief), self._assignment(brief, folder)],
            {**toolbox.tools, **brief.pattern_tools},
            lambda: toolbox.submitted is not None,
            self.max_turns,
        )
        if fault:
            return Proposal(fault.outcome, detail=fault.detail)
        return Proposal("drafted" if toolbox.submitted else "no_edits", toolbox.submitted or ())

    def _evidence(self, brief: Brief) -> str:
        """The part that all drafts of a round share, and so read from the cache."""
        parts = [tagged("about_the_agent", self.config.about)] if self.config.about else []
        parts += [render_example("failure", example) for example in brief.evidence.failures]
        parts += [render_example("success", example) for example in brief.evidence.successes]
        return "\n\n".join([*parts, tagged("analysis", brief.as_json()["analysis"])])

    def _assignment(self, brief: Brief, folder: DraftFolder) -> str:
        facts = brief.as_json()
        files = (f"{p} ({(folder.root / p).lstat().st_size:,} bytes)" for p in folder.files())
        parts = {
            "harness_files": "\n".join(files),
            "editable_paths": self.config.harness,
            "history": facts["history"][-_HISTORY_EDITS:],
            "prune": facts["prune"],
            "explore": facts["explore"],
            "target": facts["pattern"],
            "phase": facts["phase"],
            "lessons": facts["lessons"],
            "feedback": facts["feedback"],
            "limits": {key: facts[key] for key in ("max_edits", "max_changed_lines", "noise_band")},
            "your_draft": [
                {"component": e.component, "hypothesis": e.hypothesis, "files": e.files}
                for e in brief.declared
            ],
            "objections": facts["objections"],
        }
        request = "Repair your draft." if brief.objections else "Draft one candidate."
        return "\n\n".join([*(tagged(tag, part) for tag, part in parts.items() if part), request])
