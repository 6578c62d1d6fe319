"""What keeps the package easy to find one's way in."""

import ast
from collections import Counter
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "bot" / "git_evolve"
MODULES = sorted(PACKAGE.rglob("*.py"))
MOST_MODULES_IN_A_FOLDER = 17


def test_every_public_class_has_a_docstring():
    undocumented = [
        f"{module.relative_to(PACKAGE)}: {node.name}"
        for module in MODULES
        for node in ast.walk(ast.parse(module.read_bytes()))
        if isinstance(node, ast.ClassDef)
        and not node.name.startswith("_")
        and not ast.get_docstring(node)
    ]

    assert MODULES
    assert undocumented == []


def test_no_folder_holds_too_many_modules():
    counts = Counter(module.parent for module in MODULES if module.name != "__init__.py")

    assert counts
    assert {folder: n for folder, n in counts.items() if n > MOST_MODULES_IN_A_FOLDER} == {}
