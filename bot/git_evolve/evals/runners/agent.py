"""A coding agent as the runner: it gets each task in a new repository, with the harness's files."""

import posixpath
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from git_evolve.config.location import rooted
from git_evolve.config.paths import PathSet, as_shell, resolve_against, words_of
from git_evolve.errors import ConfigError
from git_evolve.evals.backends.children import tail_of
from git_evolve.evals.backends.confined.confinement import built_in
from git_evolve.evals.backends.new_repositories import OWN_FOLDER, own_files
from git_evolve.evals.outages import signs
from git_evolve.evals.protocol import SIGN, Request, failure_of
from git_evolve.evals.runners.coding_agents import PRESETS, AgentCall
from git_evolve.evals.runners.in_new_repository import InNewRepository
from git_evolve.evals.runners.scripted import Call, Results, Transcript
from git_evolve.graders.possible import members
from git_evolve.project.base import Project
from git_evolve.project.file_roles import INSTRUCTIONS, instruction_paths
from git_evolve.records import Task, as_text
from git_evolve.store.git.objects import Entry

_CHANGES, _TRAJECTORY = "changes.diff", "trajectory.json"
_LINK = 0o120000


class AgentTool(InNewRepository):
    """Gives a task's `prompt` to a coding agent, with the files of its `start` and its `files`.

    The output is what the agent changed, as a diff. For a grader other than tests, the agent's
    reply comes first.
    """

    def __init__(self, project: Project, commit: str) -> None:
        super().__init__(project)
        self._preset = PRESETS[str(self.runner.agent)]
        self._harness, self._texts = project.harness_files(commit), project.harness_texts(commit)
        self._is_tested = bool(project.config.grader and project.config.grader.tests)
        own, words = own_files(project), list(words_of(self.runner.command))
        if len(words) == 1 and not (own or shutil.which(words[0])):
            problem = f"`{words[0]}` is not on PATH. Install it, or give `runner.command`."
            raise project.document.error(("runner", "agent"), problem)
        place = Path("..", OWN_FOLDER)
        command = resolve_against(self.runner.command, project.folder, place, own.__contains__)
        self._settings = self.runner.model_copy(update={"command": command})

    def tree(self, request: Request) -> str:
        project, objects = self.project, self.project.repo.objects
        start = self.require_commit(request, "start") if request.task.value("start") else None
        files, config = objects.files(start), project.config
        outdated = PathSet(path.rstrip("/") for path in instruction_paths(files))
        bots_own = PathSet([project.repo.config_file.path, *config.tasks.paths])
        removed = (p for p in files if p in outdated or p in bots_own or p in project.harness)
        kept = objects.edit_tree(start, dict.fromkeys(removed))
        return objects.edit_tree(kept, self._harness | self._inputs(request.task))

    def call(self, requests: Sequence[Request]) -> Call:
        call = self._agent_call(requests[0])
        agent = self._preset.on_a_task.format(as_shell(self._preset.command(call)))
        left_out = [f":(exclude,literal){path}" for path in self._harness] * self._is_tested
        diff = "git diff-index --cached --patch" + " --binary" * self._is_tested
        lines = [
            "start=$(git rev-parse HEAD)",
            f"({agent}); status=$?",
            f"git add --all >&2; {diff} $start -- {shlex.join(left_out)} >../{_CHANGES}",
            "exit $status",
        ]
        return Call("\n".join(lines), stdin=call.prompt, outputs=[_CHANGES, _TRAJECTORY])

    def concluded(self, requests: Sequence[Request], transcript: Transcript, log: str) -> Results:
        [request], files = requests, transcript.files
        call = self._agent_call(request)
        report = self._preset.report(call, transcript.printed, files.get(_TRAJECTORY, ""))
        tokens, usd, changes = report.tokens, report.usd or None, files.get(_CHANGES, "")
        has_failed = report.problem and not report.is_cut_short
        sign = (signs.in_exception(report.problem) or signs.in_log(log)) if has_failed else ""
        if has_failed and not tokens:  # one that has worked is graded, however it ended
            failure = failure_of(f"the agent failed ({report.problem}):\n{tail_of(log)}")
            yield request.task.id, replace(failure, usd=usd, sign=sign or failure.sign)
            return
        output = changes if self._is_tested else f"{report.reply}\n\n{changes}".strip()
        result = {
            "output": output,
            "tokens": tokens,
            "usd": usd,
            "feedback": report.problem and f"The agent ended with: {report.problem}",
            "trace": report.trace or {"reply": report.reply, "changes": changes},
            SIGN: sign,
        }
        yield request.task.id, result

    def _agent_call(self, request: Request) -> AgentCall:
        if not (asked := as_text(request.payload["task"].get("prompt")).strip()):
            raise ConfigError(f"The task '{request.task.id}' has no `prompt`. Give it one.")
        parts = [asked]
        if inputs := self._inputs(request.task):
            parts.append(f"The files for this task: {', '.join(inputs)}")
        is_confined = built_in(self.project.config.sandbox) is not None
        prompt = "\n\n".join([*parts, *self._unloaded()])
        return AgentCall(self._settings, prompt, f"../{_TRAJECTORY}", is_confined)

    def _unloaded(self) -> list[str]:
        """Returns the instructions that this agent would not find by itself, for its prompt."""
        loaded = PathSet(self._preset.loads)
        present = [name for name in INSTRUCTIONS if name in self._texts]
        parts = []
        if not any(name in loaded for name in present):
            plain = (name for name in present if self._harness[name].mode != _LINK)
            parts += [f"The repository's {name} says:\n\n{self._texts[name]}" for name in plain]
        for path, text in self._texts.items():
            if posixpath.basename(path) == "SKILL.md" and path not in loaded:
                _, about, *_ = *text.split("---", 2), ""
                parts.append(f"Read and follow the skill in {path} if it fits the task:{about}")
        return parts

    def _inputs(self, task: Task) -> dict[str, Entry]:
        """Returns a task's `files`, whose paths start at its skill or at the config's folder."""
        project, found = self.project, dict[str, Entry]()
        skills = [rooted(path, "../..") for path in project.config.tasks.paths]
        for name in map(as_text, members(task.value("files") or [])):
            named = PathSet(rooted(folder, name) for folder in (*skills, project.folder))
            files = {p: e for p, e in project.files.items() if p in named}
            if not files:
                raise ConfigError(f"The task '{task.id}' needs {name}. Commit it, or correct it.")
            found |= {
                path: entry for path, entry in files.items() if path not in project.task_files
            }
        return found
