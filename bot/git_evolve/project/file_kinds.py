"""What a file's path says about it."""

import re

CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh", ".go", ".rs", ".java")
_PROJECT_NOTE = re.compile(
    r"(?:.*/)?(?:README|CHANGELOG|CONTRIBUTING|LICEN[CS]E)(?:\.(?:md|rst|txt))?"
    r"|(?:.*/)?\.gitignore|\.github/.*",
    re.IGNORECASE,
)


def is_project_note(path: str) -> bool:
    """Whether it is about the project, as a README is, and so is seldom an input of its evals."""
    return bool(_PROJECT_NOTE.fullmatch(path))


def folders_above(path: str) -> list[str]:
    """Nearest first. The last is the repository's root, as `.`."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) or "." for depth in reversed(range(len(parts)))]
