"""The search proposer, which needs no model: it varies settings, drops sections and reverts."""

import json
import random
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from git_evolve.config.paths import PathSet, is_prose
from git_evolve.config.prompt_blocks import prompt_blocks
from git_evolve.config.schema import Search, Setting
from git_evolve.errors import GitError
from git_evolve.project.base import Project
from git_evolve.project.drafts import DraftFolder
from git_evolve.project.file_roles import instruction_paths
from git_evolve.proposers.brief import Assignment, Brief, Proposal, Proposer
from git_evolve.proposers.exploration import kept_edits
from git_evolve.proposers.settings_files import SettingError, read_setting, write_setting
from git_evolve.records import STEERING_COMPONENTS, Edit, PastEdit, digest
from git_evolve.store.git.repository import run_git

_PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\$?\{\w[\w.]*\}|\$[A-Za-z_]\w+|%\(\w+\)s")
_NOT_PROMPTS = ("readme", "license", "changelog", "requirements")


@dataclass(frozen=True)
class Move:
    """An edit that needs no model: changing a setting, dropping a section, or undoing an edit."""

    kind: Literal["set", "drop", "revert"]
    edit: Edit
    apply: Callable[[], bool]
    """Changes the files. Returns False, and changes nothing, if the move no longer fits them."""
    subject: str
    """Moves on one subject, such as the values of a setting, exclude one another."""
    distance: int = 0
    """For a setting, signed steps from the present value along the declared list."""


def setting_moves(root: Path, path: str, key: str, setting: Setting) -> Iterator[Move]:
    try:
        present = read_setting(path, _read(root / path), key)
    except (SettingError, OSError):
        return  # A kept edit removed it.
    labels = [_show(value) for value in setting.values]
    here = next((i for i, value in enumerate(setting.values) if _same(value, present)), -1)
    for index, value in enumerate(setting.values):
        if index != here:
            claim = f"Setting {key} to {labels[index]} (from {_show(present)})"
            hypothesis = f"{claim} may score better or cost less. {setting.why}".strip()
            edit = Edit(setting.component, hypothesis, (path,), move=set_move(path, key, value))
            apply = partial(_set, root, path, key, value)
            yield Move("set", edit, apply, f"set {path} {key}", index - here)


def set_move(path: str, key: str, value: Any) -> str:
    return f"set {path} {key} {_show(value)}"


def drop_moves(root: Path, path: str) -> Iterator[Move]:
    """Yields a move for each section of a prompt that has no placeholder and declares no skill."""
    is_template = not instruction_paths([path])
    for start, section in _droppable(path, _read(root / path)):
        is_front_matter = path.endswith("SKILL.md") and not start and section.startswith("---")
        if not (is_front_matter or (is_template and _PLACEHOLDER.search(section))):
            opening = textwrap.shorten(section.lstrip("# "), 50, placeholder="...")
            hypothesis = f'Dropping "{opening}" from {path} may save tokens and lose no score.'
            name = f"drop {path} {digest(section.strip())}"
            edit = Edit("prompt", hypothesis, (path,), move=name)
            yield Move("drop", edit, partial(_drop, root, path, section), name)


def undo_move(root: Path, past: PastEdit, patch: Callable[[Edit], str]) -> Move:
    hypothesis = (
        f"Reverting candidate {past.candidate} may lose no score, if its edit no longer "
        f"earns its place: {past.edit.hypothesis}"
    )
    edit = Edit(past.edit.component, hypothesis, past.edit.files, move=past.edit.revert_move)
    return Move("revert", edit, lambda: _unapply(root, patch(past.edit)), edit.move)


def _droppable(path: str, text: str) -> Iterator[tuple[int, str]]:
    """Yields where each section starts, and its text. In a YAML file, only prompts have any."""
    blocks = [(start, b, re.match(r"\s*?( *)\S|", b)) for start, b in prompt_blocks(path, text)]
    for start, block, margin in blocks or [(0, text, None)]:
        parts = sections(block, (margin and margin[1]) or "")
        for section in parts if len(parts) > 1 else ():
            start = text.index(section, start)
            yield start, section
            start += len(section)


def sections(text: str, margin: str = "") -> list[str]:
    """Split at Markdown headings or, with fewer than two, at blank lines. Never inside a fence."""
    lines = text.splitlines(keepends=True)
    headings, paragraphs, fenced = [], [], False
    for number, line in enumerate(lines):
        if not fenced and re.match(margin + r"#{1,6} ", line):
            headings.append(number)
        is_flush = re.match(margin + r"\S", line) if margin else line.strip()
        if not fenced and number and is_flush and not lines[number - 1].strip():
            paragraphs.append(number)
        fenced ^= line.lstrip().startswith(("```", "~~~"))
    starts = sorted({0, *(headings if len(headings) > 1 else paragraphs)})
    parts = ("".join(lines[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True))
    return [part for part in parts if part.strip()]


def _set(root: Path, path: str, key: str, value: Any) -> bool:
    try:
        _write(root / path, write_setting(path, _read(root / path), key, value))
    except SettingError:
        return False
    return True


def _drop(root: Path, path: str, section: str) -> bool:
    text = _read(file := root / path)
    start = next((at for at, each in _droppable(path, text) if each == section), None)
    if start is None:
        return False
    before, after = text[:start], text[start + len(section) :]
    _write(file, before + after if after else re.sub(r"(\r?\n)\s*\Z", r"\1", before))
    return True


def _unapply(root: Path, patch: str) -> bool:
    try:
        # -C0 lets it apply where later edits changed the neighbouring lines.
        arguments = ("apply", "--reverse", "-C0", "--whitespace=nowarn")
        outside = {"GIT_CEILING_DIRECTORIES": str(root.parent)}
        run_git(root, *arguments, stdin=patch.encode(), env=outside)
    except GitError:
        return False
    return True


def _same(first: Any, second: Any) -> bool:
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def _show(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _read(file: Path) -> str:
    return file.read_bytes().decode(errors="surrogateescape")


def _write(file: Path, text: str) -> None:
    file.write_bytes(text.encode(errors="surrogateescape"))


@dataclass
class SearchProposer(Proposer):
    """Drafts edits without a model, by varying settings and dropping prompt sections."""

    settings: Search
    project: Project
    aims = False
    replays = True

    def __post_init__(self) -> None:
        texts = self.project.harness_texts(self.project.commit)
        where = ("proposer", "search")
        for pattern in self.settings.prompts or ():
            if not any(path in PathSet([pattern]) for path in texts):
                problem = f"{pattern} is not a committed file of the harness. Correct the path."
                raise self.project.document.error((*where, "prompts"), problem)
        for path, settings in self.settings.settings.items():
            if path not in texts:
                problem = "is not a committed file of the harness. Correct the path."
                raise self.project.document.error((*where, "settings", path), problem)
            for key, setting in settings.items():
                try:
                    for value in setting.values:
                        write_setting(path, texts[path], key, value)
                except SettingError as error:
                    location = (*where, "settings", path, key)
                    raise self.project.document.error(location, str(error)) from None

    async def propose(self, assignment: Assignment) -> Proposal:
        brief, folder = assignment.brief, assignment.folder
        if brief.objections:
            return Proposal("no_edits", detail="the search cannot reword an edit")
        moves = list(self._moves(brief, folder))
        random.Random(brief.seed).shuffle(moves)
        ranks = {move.edit.move: _rank(move, moves, brief) for move in moves}
        ranked = sorted((m for m in moves if ranks[m.edit.move]), key=lambda m: ranks[m.edit.move])
        # One edit at a time, so that each verdict says something about one move.
        if move := next((move for move in ranked if move.apply()), None):
            return Proposal("drafted", [move.edit])
        if len(bundle := _bundle(moves, brief)) > 1:
            return Proposal("drafted", [move.edit for move in bundle if move.apply()])
        return Proposal("no_edits", detail="the search has tried every move", exhausted=True)

    def _moves(self, brief: Brief, folder: DraftFolder) -> Iterator[Move]:
        for path, settings in self.settings.settings.items():
            for key, setting in settings.items():
                left = set(self._values_left_behind(brief, path, key))
                moves = setting_moves(folder.root, path, key, setting)
                yield from (move for move in moves if move.edit.move not in left)
        for path in (path for path in folder.files() if self._is_prompt(folder, path)):
            yield from drop_moves(folder.root, path)
        for past in {past.edit.commit: past for past in kept_edits(brief.history)}.values():
            # Undoing the newest winner only gives back the harness that it has just beaten, and a
            # leader is switched off in some mixes anyway.
            is_open = past.stacked or past.candidate == _newest_winner(brief)
            if not is_open and not past.edit.move.startswith("revert"):
                yield undo_move(folder.root, past, brief.diff_of)

    def _values_left_behind(self, brief: Brief, path: str, key: str) -> Iterator[str]:
        """The earlier values of a setting. Going back to one is ranked as a revert."""
        for past in brief.history:
            if past.outcome in ("accepted", "pending") and past.edit.move.startswith(
                f"set {path} {key} "
            ):
                text = self.project.harness_texts(past.parent)[path]
                yield set_move(path, key, read_setting(path, text, key))

    def _is_prompt(self, folder: DraftFolder, path: str) -> bool:
        if self.settings.prompts is not None:
            return path in PathSet(self.settings.prompts)
        name = PurePosixPath(path).name.lower()
        if name.endswith((".yaml", ".yml", ".py")) and (file := folder.root / path).is_file():
            return any(prompt_blocks(name, file.read_text("utf-8", "replace")))
        return is_prose(name) and not name.startswith(_NOT_PROMPTS)


def _rank(move: Move, moves: list[Move], brief: Brief) -> tuple[int, ...]:
    """A move's sort key, where lower goes first. Empty for a move that history rules out."""
    tries = [past for past in brief.history if _is_single(past, brief) and _is(past, move)]
    if brief.pattern:
        # A miss on one small batch says little of what the move does for another pattern.
        missed = [p for p in tries if p.outcome == "rejected" and p.comparison]
        tries = [p for p in tries if p.target == brief.pattern["id"] or p not in missed]
    if any(past.parent == brief.parent or not past.comparison for past in tries):
        return ()
    if any(past.comparison and past.comparison.is_effect for past in tries):
        return ()  # it goes on being measured beside every later edit
    if tries and tries[-1].outcome != "lost" and not _was_masked(tries, brief):
        return ()
    on_subject = [p for p in brief.history if p.edit.move.startswith(f"{move.subject} ")]
    if tries:
        stage = 0 if _gain(tries[-1]) > brief.noise_band else 3
    elif move.kind == "revert":
        pruned = (past.edit.revert_move for target in brief.prune for past in target.kept)
        stage = 1 if move.edit.move in pruned else 5
    elif _lies_past_a_loss(move, moves, brief):
        stage = 4
    else:
        stage = 1 if not on_subject or _gain(on_subject[-1]) > brief.noise_band else 2
    explores = move.edit.component in brief.explore
    steers = move.edit.component in STEERING_COMPONENTS
    out_of_phase = brief.phase is not None and steers != (brief.phase == "steering")
    return (not explores, out_of_phase, stage, move.kind != "set", abs(move.distance))


def _was_masked(tries: list[PastEdit], brief: Brief) -> bool:
    """Whether a move changed nothing, and so gets one more try now that others have helped."""
    last = tries[-1]
    gained_since = sum(_gain(p) for p in brief.history if p.won and p.round >= last.round)
    return len(tries) == 1 and abs(_gain(last)) <= brief.noise_band < gained_since


def _lies_past_a_loss(move: Move, moves: list[Move], brief: Brief) -> bool:
    """Whether a nearer value of the setting, in the same direction, did clear harm."""
    nearer = [
        m for m in moves if m.subject == move.subject and 0 < m.distance / (move.distance or 1) < 1
    ]
    return any(_is(p, m) and _gain(p) < -brief.noise_band for m in nearer for p in brief.history)


def _bundle(moves: list[Move], brief: Brief) -> list[Move]:
    """Combines the moves that gained but were not kept, for when no single move is left.

    Those that are in mixes are combined there already.
    """
    if any(past.parent == brief.parent and not _is_single(past, brief) for past in brief.history):
        return []
    alone = (p for p in brief.history if p.comparison and not p.comparison.is_effect)
    gains = {past.edit.move: _gain(past) for past in alone if not past.won}
    helpful = sorted(
        (move for move in moves if gains.get(move.edit.move, 0) > 0),
        key=lambda move: gains[move.edit.move],
    )
    best_by_subject = {move.subject: move for move in helpful}
    return sorted(best_by_subject.values(), key=helpful.index, reverse=True)[: brief.max_edits]


def _is(past: PastEdit, move: Move) -> bool:
    return past.edit.move == move.edit.move


def _is_single(past: PastEdit, brief: Brief) -> bool:
    return sum(other.candidate == past.candidate for other in brief.history) == 1


def _gain(past: PastEdit) -> float:
    return past.comparison.gain if past.comparison else 0


def _newest_winner(brief: Brief) -> int:
    return max(past.candidate for past in brief.history if past.won)
