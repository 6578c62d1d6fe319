"""The edits that can be made to a harness without understanding it."""

import json
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from git_evolve.config.prompt_blocks import prompt_blocks
from git_evolve.config.schema import Setting
from git_evolve.errors import GitError
from git_evolve.proposers.settings_files import SettingError, read_setting, write_setting
from git_evolve.records import Edit, PastEdit, digest
from git_evolve.store.git.repository import run_git

_PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\$?\{\w[\w.]*\}|\$[A-Za-z_]\w+|%\(\w+\)s")


@dataclass(frozen=True)
class Move:
    """An edit that needs no model: changing a setting, dropping a section, or undoing an edit."""

    kind: Literal["set", "drop", "revert"]
    edit: Edit
    apply: Callable[[], bool]
    """Changes the files. False, with nothing changed, if it no longer fits them."""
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
    """Yields a move for each section of a prompt, except those with a template's placeholder."""
    for _, section in _droppable(path, _read(root / path)):
        if not _PLACEHOLDER.search(section):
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
