"""What a coding agent's runner and its tests share: a script that starts a new git repository."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from git_evolve.errors import ConfigError
from git_evolve.evals.backends.new_repositories import FOLDER
from git_evolve.evals.protocol import Request
from git_evolve.evals.runners.scripted import ScriptedTool, Transcript
from git_evolve.project.base import Project

_START_A_REPOSITORY = f"""\
cd {FOLDER} && git init -q --template= -b main && mkdir .git/info &&
printf '__pycache__\\n.pytest_cache\\n' > .git/info/exclude &&
printf '[user]\\nname=Developer\\nemail=developer@example.invalid\\n' >> .git/config &&
printf '[maintenance]\\nauto=false\\n' >> .git/config && git add --all --force &&
GIT_AUTHOR_DATE='@946684800 +0000' GIT_COMMITTER_DATE='@946684800 +0000' \\
git commit -q --allow-empty --no-verify --no-gpg-sign -m Start || exit 125
"""
"""Its date is fixed, so that `git log` shows every rollout the same."""


class InNewRepository(ScriptedTool):
    """The base of the tools whose script begins by naming the tree that it works on."""

    batch_size = 1

    def __init__(self, project: Project) -> None:
        super().__init__(project.config.runner, is_graded=True)
        self.project = project

    @abstractmethod
    def tree(self, request: Request) -> str: ...

    def transcript(self, requests: Sequence[Request]) -> tuple[Transcript, bytes]:
        call = self.call(requests)
        transcript = Transcript(replace(call, command=f"{_START_A_REPOSITORY}{call.command}"))
        return transcript, f"# {self.tree(requests[0])}\n".encode() + transcript.script

    def require_commit(self, request: Request, field: str) -> str:
        commit = str(request.task.value(field))
        if len(commit) != len(self.project.commit) or not self.project.repo.objects.exists(commit):
            raise ConfigError(
                f"The task '{request.task.id}' has the {field} {commit}, which is no commit of "
                "this clone. In a shallow clone, run `git fetch --unshallow`."
            )
        return commit
