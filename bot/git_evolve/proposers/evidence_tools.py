"""The model proposer's tools for evidence: to list, read and search it, and to try a draft."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from pydantic import BaseModel, Field

from git_evolve.llm.tool_loop import Tool, ToolError, tool
from git_evolve.proposers.brief import Brief, EvidenceFiles, Example, ProposerTools
from git_evolve.records import as_text, shorten

_PAGE = 30_000
_MATCHES, _EXCERPT = 30, 150
_TRIED_TRACE = 8_000


class Paged(BaseModel):
    """The argument of a tool whose answer may be long."""

    offset: int = Field(0, ge=0, description="The character to start at, for a long text.")


class ReadTrace(Paged):
    """Read the full task and trace of one of the listed failures or successes."""

    id: str


class ListEvidence(Paged):
    """List a folder of the evidence."""

    path: str = Field("", description="From the evidence folder; empty for that folder itself.")


class ReadEvidence(Paged):
    """Read a file of the evidence."""

    path: str = Field(description="From the evidence folder.")


class SearchEvidence(BaseModel):
    """Find the evidence files that hold a text, in any case. Counts them, and quotes the first."""

    text: str = Field(min_length=1, description="Plain text, not a pattern.")
    path: str = Field("traces", description="The folder or file to search.")


class TryDraft(BaseModel):
    """Run the harness as it is now, once on each of these tasks, and read what it did."""

    ids: list[str] = Field(min_length=1, description="Tasks that you have been shown or have read.")


class EvidenceTools:
    """Carries out those calls, and remembers which tasks the model has seen through them."""

    def __init__(self, brief: Brief, run_tools: ProposerTools) -> None:
        self._run_tools = run_tools
        self._listed = [*brief.evidence.failures, *brief.evidence.successes]
        self.seen = {example.id for example in self._listed}
        self.tools: dict[str, Tool] = {
            "read_trace": tool(ReadTrace, self._read_trace),
            "list_evidence": tool(ListEvidence, self._list),
            "read_evidence": tool(ReadEvidence, self._read),
            "search_evidence": tool(SearchEvidence, self._search),
        }
        if run_tools.most_rollouts:
            self.tools["try_draft"] = tool(TryDraft, self._try)

    @cached_property
    def _archive(self) -> EvidenceFiles:
        return self._run_tools.evidence()

    def _read_trace(self, call: ReadTrace) -> str:
        if not (runs := [_describe(each) for each in self._listed if each.id == call.id]):
            raise ToolError(
                f"'{call.id}' is not among the listed failures and successes. "
                "The evidence folder has other traces."
            )
        return page("\n\n".join(dict.fromkeys(runs)), call.offset)

    def _list(self, call: ListEvidence) -> str:
        folder = _folder(call.path)
        below = (path.removeprefix(folder).partition("/") for path in self._under(call.path))
        return page("\n".join(dict.fromkeys(name + slash for name, slash, _ in below)), call.offset)

    def _read(self, call: ReadEvidence) -> str:
        if (path := posixpath.normpath(call.path)) not in self._archive.files:
            raise ToolError(f"The evidence has no file {call.path}. `list_evidence` names them.")
        self._note(path)
        return page(self._text(path), call.offset)

    def _search(self, call: SearchEvidence) -> str:
        paths = self._under(call.path)
        matches, lines = self._matches(call.text, paths), []
        for path, excerpt in islice(matches, _MATCHES):
            self._note(path)
            lines.append(f"{path}: {excerpt}")
        count = len(lines) + sum(1 for _ in matches)
        return "\n".join([f"{count:,} of {len(paths):,} files hold it.", *lines])

    def _matches(self, sought: str, paths: list[str]) -> Iterator[tuple[str, str]]:
        """Traces are JSON, in which a quotation mark or a line break is escaped."""
        spellings = {sought, as_text([sought])[2:-2]}
        wanted = re.compile("|".join(map(re.escape, sorted(spellings))), re.IGNORECASE)
        for path in paths:
            if found := wanted.search(text := self._text(path)):
                around = text[max(found.start() - _EXCERPT, 0) : found.end() + _EXCERPT]
                yield path, " ".join(around.split())

    async def _try(self, call: TryDraft) -> str:
        if unseen := [name for name in call.ids if name not in self.seen]:
            raise ToolError(f"You have not seen '{unseen[0]}', so you cannot try it.")
        runs, problem = await self._run_tools.try_on(list(dict.fromkeys(call.ids)))
        said = [
            f"# {run.id}\n{firing}{shorten(_describe(run), _TRIED_TRACE)}" for run, firing in runs
        ]
        return "\n\n".join([*said, *([f"No result for {problem}"] if problem else [])])

    def _under(self, given: str) -> list[str]:
        folder = _folder(given)
        if not (found := [path for path in self._archive.files if f"{path}/".startswith(folder)]):
            raise ToolError(
                f"The evidence has nothing at {given}. `list_evidence` shows what it has."
            )
        return sorted(found)

    def _text(self, path: str) -> str:
        return (self._archive.root / path).read_text("utf-8")

    def _note(self, path: str) -> None:
        self.seen.update(filter(None, [self._archive.files[path]]))


def page(text: str, offset: int) -> str:
    end = offset + _PAGE
    more = f"\n[{len(text) - end:,} characters follow; read on with offset {end}]"
    return (text[offset:end] or "(empty)") + (more if end < len(text) else "")


def _folder(given: str) -> str:
    return f"{posixpath.normpath(given)}/".removeprefix("./")


def _describe(run: Example) -> str:
    return (
        f"Score: {run.score}\nTask: {as_text(run.task)}\nFeedback: {run.feedback}\n"
        f"Trace: {as_text(run.trace) or '(none was kept)'}"
    )
