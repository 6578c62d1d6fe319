"""Which files of a code repository are tests, their settings, or a coding agent's instructions."""

import posixpath
import re
from collections.abc import Iterable

from git_evolve.config.paths import CODE

INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")
_FOR_AN_AGENT = re.compile(
    r"(?:.*/)?(?:AGENTS|CLAUDE)\.md$|\.claude/rules/|\.(?:claude|agents|codex)/skills/[^/]+/"
)
_IN_TEST_FOLDER = re.compile(
    r"(?:^|/)(?:tests?|specs?|testdata|__(?:tests|mocks|snapshots)__)/|^testing/"
)
_NAMED_AS_TEST = re.compile(
    r"(?:^|/)(?:test_[^/]*|tests?|[^/]*(?:[._-](?:test|spec)|[a-z\d]Tests?))"
    r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|exs|cc?|cpp)$"
)
_TEST_SETTINGS = re.compile(
    r"""(?x) (?:^|/) (?:
        \..* | node_modules/.* | conftest\.py | (?:site|user)customize\b.* | noxfile\.py
        | (?:pytest|tox)\.(?:ini|toml) | setup\.(?:cfg|py) | pyproject\.toml | Makefile
        | package\.json | tsconfig[^/]*\.json | (?:jest|vitest|vite|babel)\.(?:config|setup)\.\w+
        | Cargo\.toml | go\.mod | pom\.xml | build\.gradle(?:\.kts)?
    )$"""
)
_NOT_CODE = re.compile(r"(?i)^(?:docs?|examples?)/|\.(?:md|rst|txt|lock)$|-lock\.\w+$")


def instruction_paths(files: Iterable[str]) -> list[str]:
    """Returns the instruction files among these, and the folder of each skill."""
    return sorted({found[0] for path in files if (found := _FOR_AN_AGENT.match(path))})


def is_test(path: str) -> bool:
    """Whether the file is a test, or data or a helper that lies among the tests."""
    return bool(_IN_TEST_FOLDER.search(path) or _NAMED_AS_TEST.search(path))


def decides_tests(path: str) -> bool:
    """Whether the file is a test, or may change which tests run and how they are reported."""
    return is_test(path) or bool(_TEST_SETTINGS.search(path))


def is_code(path: str) -> bool:
    return not (decides_tests(path) or _NOT_CODE.search(path))


def tests_to_run(changed: Iterable[str]) -> list[str]:
    """Returns those of the changed files that a test tool can be given."""
    tests = sorted(filter(is_test, changed))
    scripts = (p for p in tests if p.endswith(CODE) and not p.endswith(".py"))
    named = list(filter(_NAMED_AS_TEST.search, tests))
    return named or [p for p in scripts if posixpath.dirname(p) in ("test", "tests", "spec")]
