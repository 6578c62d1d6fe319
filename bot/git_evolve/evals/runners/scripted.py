"""The base of the runners that wrap an eval tool in a shell script.

The script's files go in and out through its pipes. So a tool runs alike on this machine, in a
container and on a cluster's worker, and none of them needs git-evolve beside the tool.
"""

import json
import secrets
import shlex
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from pydantic import ValidationError

from git_evolve.config.paths import as_shell
from git_evolve.config.programs import Runner
from git_evolve.evals.protocol import Request
from git_evolve.evals.runners.exchange import Exchange, Reply, Result, Tool
from git_evolve.project.suite import Listing
from git_evolve.records import shorten
from git_evolve.redaction import redact

SHELL = ["sh", "-s"]
SCRATCH = "\0scratch\0"
"""A placeholder for the call's own folder, whose path only the shell knows."""
Results = Iterable[tuple[str, Result]]
"""Each result with its task's id."""


@dataclass(frozen=True)
class Call:
    """Describes one start of an eval tool: its command, its input, and the files to read back."""

    command: str | list[str]
    arguments: Sequence[str] = ()
    """They are appended to the command."""
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Written to the scratch folder. With any, Python finds that folder and the worktree first."""
    stdin: str | None = ""
    """None passes on the script's own input, for a script that is not itself read from there."""
    outputs: Sequence[str] = ()
    """Globs of the files to bring back."""
    clears_outputs: bool = False
    """Whether to delete the outputs first, so that an earlier call's are not read."""


def shims(name: str, wanted: Sequence[Request] = (), saved_as: str = "") -> dict[str, str]:
    """Returns the files that make a tool run the `wanted` tasks and report each, or else list all.

    They are the shim `name`, which the tool loads, and the module through which it reports.
    """
    folder, report = resources.files(__package__) / "shims", "git_evolve_report.py"
    files = {saved_as or name: name, report: report}
    texts = {target: (folder / source).read_text("utf-8") for target, source in files.items()}
    return texts | ({"wanted.json": json.dumps([r.task.id for r in wanted])} if wanted else {})


class Transcript:
    """Writes a call's script, and sorts the lines that come back."""

    def __init__(self, call: Call, mark: str = "") -> None:
        self._call = call
        self.mark = mark or f"evolve-{secrets.token_hex(8)}"
        self._printed = self._section = list[str]()
        self._files: dict[str, list[str]] = {}
        self.status: int | None = None
        self.is_complete = False

    @property
    def printed(self) -> str:
        return "\n".join(self._printed).strip()

    @property
    def files(self) -> dict[str, str]:
        return {path: "\n".join(lines) for path, lines in self._files.items()}

    @property
    def script(self) -> bytes:
        call = self._call
        command = as_shell(call.command) + (' "$@"' if call.arguments else "")
        env = {"GIT_EVOLVE_SCRATCH": SCRATCH, "GIT_EVOLVE_MARK": self.mark, **call.env}
        files = {"stdin": call.stdin or "", **call.files}
        folders = dict.fromkeys(name.rpartition("/")[0] for name in files)
        outputs = " ".join("*".join(map(_quote, glob.split("*"))) for glob in call.outputs)
        path = '"$scratch:$PWD:$PWD/src${PYTHONPATH:+:$PYTHONPATH}"'
        lines = [
            f'scratch="$PWD/.{self.mark}"-$$',
            f"mkdir -p {' '.join(_quote(f'{SCRATCH}/{folder}') for folder in folders)} || exit 125",
            *(f'printf %s {_quote(text)} > "$scratch/{name}"' for name, text in files.items()),
            *(f"export {name}={_quote(value)}" for name, value in env.items()),
            f"export PYTHONPATH={path}" if call.files else "",
            f'for file in {outputs}; do rm -f "$file"; done' if call.clears_outputs else "",
            f"set -- {' '.join(map(_quote, call.arguments))}",
            f"(eval {_quote(command)})" + (' < "$scratch/stdin"' * (call.stdin is not None)),
            "status=$?",
            f"printf '\\n{self.mark} status %s\\n' $status",
            f'for file in {outputs}; do if [ -f "$file" ]; then',
            f'  printf \'\\n{self.mark} file %s\\n\' "$file"; cat "$file"',
            "fi; done",
            'rm -rf "$scratch"',
            f"printf '\\n{self.mark} end\\n'",
            "exit $status",
        ]
        return "".join(f"{line}\n" for line in lines).encode(errors="replace")

    def take(self, line: str) -> Any | None:
        """Returns the record, if a shim has reported one on this line."""
        if not line.startswith(self.mark):
            self._section.append(line)
            return None
        kind, _, rest = line.removeprefix(f"{self.mark} ").partition(" ")
        if kind == "record":
            try:
                return json.loads(rest)
            except RecursionError:
                raise ValueError("reported a result that is nested too deep") from None
        if kind == "status":
            self.status, self._section = int(rest), []
        elif kind == "file":
            self._section = self._files[rest] = []
        self.is_complete |= kind == "end"
        return None


def _quote(text: str) -> str:
    parts = (shlex.quote(part.replace("\0", "")) for part in text.split(SCRATCH))
    return '"$scratch"'.join(parts)


class ScriptedTool(Tool):
    """The base of the runners that wrap an existing eval tool in a shell script."""

    command: str | list[str] = SHELL
    private: Sequence[str] = ()
    """The fields of its own tasks that hold the answer."""

    def __init__(self, runner: Runner, is_graded: bool) -> None:
        self.runner = runner
        self.is_graded = is_graded

    @abstractmethod
    def call(self, requests: Sequence[Request]) -> Call: ...

    def streamed(self, record: Any) -> Results:
        """Returns the results in a record that the shim reports while the tool runs."""
        return ()

    def concluded(self, requests: Sequence[Request], transcript: Transcript, log: str) -> Results:
        """Returns the results in what the tool has printed and written by its end."""
        return ()

    def listing(self) -> Call | None:
        """Returns a call that lists the tool's own tasks without running any."""
        return None

    def listed(self, records: list[Any], transcript: Transcript) -> Listing:
        """Reads the tool's tasks from what the `listing` call reported and wrote."""
        return Listing(records, self.private)

    def line_of(self, request: Request) -> bytes:
        """Encodes a request, for a tool that reads them from its input."""
        return request.line()

    def transcript(self, requests: Sequence[Request]) -> tuple[Transcript, bytes]:
        """Returns the reader of a new process's output, and that process's input."""
        transcript = Transcript(self.call(requests))
        return transcript, transcript.script

    def begin(self, requests: Sequence[Request]) -> Exchange:
        return _Exchange(self, requests)


class _Exchange(Exchange):
    def __init__(self, tool: ScriptedTool, requests: Sequence[Request]) -> None:
        self._tool = tool
        self._requests = requests
        self._trials = {request.task.id: str(request.trial) for request in requests}
        self._transcript, script = tool.transcript(requests)
        super().__init__(script)

    def further(self, request: Request) -> bytes:
        self._trials[request.task.id] = str(request.trial)
        return self._tool.line_of(request)

    def read(self, line: str) -> Iterator[Reply] | None:
        was_printing = self._transcript.status is None
        if (record := self._transcript.take(line)) is not None:
            return self._replies(self._tool.streamed(record))
        self.is_complete = self._transcript.is_complete
        return None if line and was_printing and self._transcript.status is None else iter(())

    def conclude(self, log: str) -> Iterator[Reply]:
        if self.is_complete:
            yield from self._replies(self._tool.concluded(self._requests, self._transcript, log))

    def _replies(self, results: Results) -> Iterator[Reply]:
        try:
            for name, result in results:
                if name not in self._trials:
                    raise ValueError(f"ran '{shorten(redact(name), 80)}', which it was not asked")
                yield Reply(name, self._trials[name], result)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            where = ".".join(map(str, error["loc"]))
            raise ValueError(
                f"wrote a result that cannot be read: {where}: {error['msg']}"
            ) from None
