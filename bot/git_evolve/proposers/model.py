"""The model proposer: a language model that reads traces and edits the harness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from git_evolve.llm.client import Model, Purpose, prompt, tagged
from git_evolve.llm.tool_loop import work
from git_evolve.proposers.analyst import render_example
from git_evolve.proposers.brief import Assignment, Brief, Proposal, Proposer
from git_evolve.proposers.one_reply import OneReplyDrafter
from git_evolve.proposers.tools import Toolbox

_HISTORY_EDITS = 100


@dataclass
class ModelProposer(Proposer):
    """Drafts edits by giving a language model tools to read traces and change the harness."""

    model: Model
    editable: Sequence[str]
    max_turns: int
    must_explore = True
    replays = True

    async def propose(self, assignment: Assignment) -> Proposal:
        brief, folder = assignment.brief, assignment.folder
        toolbox = Toolbox(assignment)
        purpose = Purpose("proposer", brief.candidate, brief.attempt)
        before = folder.tree()
        fault = await work(
            self.model,
            purpose,
            "\n".join(map(prompt, ("proposer", "proposer_tools", "evidence"))),
            [self._evidence(brief), self._request(assignment)],
            {**toolbox.tools, **brief.pattern_tools},
            lambda: toolbox.submitted is not None,
            self.max_turns,
        )
        if fault and fault.outcome == "unfinished" and folder.tree() == before:
            drafter = OneReplyDrafter(self.model, assignment)
            return replace(await drafter.draft(purpose), seen=toolbox.seen)
        if fault:
            return Proposal(fault.outcome, detail=fault.detail)
        edits = toolbox.submitted or ()
        return Proposal("drafted" if edits else "no_edits", edits, seen=toolbox.seen)

    def _evidence(self, brief: Brief) -> str:
        """The part that all drafts of a round share, and so read from the cache."""
        parts = [tagged("about_the_agent", brief.about)] if brief.about else []
        parts += [render_example("failure", example) for example in brief.evidence.failures]
        parts += [render_example("success", example) for example in brief.evidence.successes]
        return "\n\n".join([*parts, tagged("analysis", brief.as_json()["analysis"])])

    def _request(self, assignment: Assignment) -> str:
        brief, folder = assignment.brief, assignment.folder
        facts = brief.as_json()
        files = (f"{p} ({(folder.root / p).lstat().st_size:,} bytes)" for p in folder.files())
        limits = {
            key: facts[key] for key in ("max_edits", "max_changed_lines", "noise_band", "cost")
        }
        parts = {
            "instructions": brief.instructions,
            "harness_files": "\n".join(files),
            "editable_paths": self.editable,
            "history": facts["history"][-_HISTORY_EDITS:],
            "prune": facts["prune"],
            "explore": facts["explore"],
            "target": facts["pattern"],
            "phase": facts["phase"],
            "lessons": facts["lessons"],
            "feedback": facts["feedback"],
            "standing": brief.standing,
            "limits": limits | {"runs_for_try_draft": assignment.most_rollouts},
            "your_draft": [
                {"component": e.component, "hypothesis": e.hypothesis, "files": e.files}
                for e in brief.declared
            ],
            "objections": facts["objections"],
        }
        request = "Repair your draft." if brief.objections else "Draft one candidate."
        return "\n\n".join([*(tagged(tag, part) for tag, part in parts.items() if part), request])
