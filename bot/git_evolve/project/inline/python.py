"""The prompts in a script of Inspect or pydantic-evals."""

import ast
import io
import symtable
import sys
import warnings
from collections.abc import Iterator
from itertools import accumulate

from git_evolve.config.prompt_blocks import EXCERPT_HEADER
from git_evolve.project.inline.parts import Part, spliced
from git_evolve.project.inline.python_parts import SOLVERS, Node, editable_nodes, text_constants
from git_evolve.project.python_source import Function, parse

_REACHING = {"globals", "vars", "eval", "exec", "__import__", "__builtins__", "__file__"}


class EvalScript:
    """Its editable parts are its prompts and stock solvers, or else the function under test."""

    def parts(self, text: str) -> list[Part]:
        return _Script(text).parts

    def excerpt(self, text: str) -> str:
        script = _Script(text)
        statements = (
            source if isinstance(script.nodes[name], ast.stmt) else f"{name} = {_whole(source)}"
            for name, source in script.sources.items()
        )
        return "\n\n".join([EXCERPT_HEADER, *statements]) + "\n"

    def graft(self, onto: str, other: str) -> str:
        old, new = _Script(onto), _Script(other)
        sources, changes = new.sources_for(old), {}
        constants = old.constants
        for name, start, _ in old.parts:
            if (source := sources.get(name, old.sources[name])) != old.sources[name]:
                is_loose = name in constants and onto[:start].rstrip().endswith("=")
                changes[name] = _whole(source) if is_loose else source
        grafted = spliced(onto, old.parts, changes)
        if reached := _Script(grafted).outside_names() - old.outside_names():
            raise ValueError(f"the function may not use {', '.join(sorted(reached))}")
        return grafted


class _Script:
    def __init__(self, text: str) -> None:
        self._text, self._tree = text, parse(text)
        is_excerpt = text.startswith(EXCERPT_HEADER)
        self.nodes = dict(_excerpted(self._tree)) if is_excerpt else editable_nodes(self._tree)
        self.constants = set(text_constants(self._tree))
        self._lines = io.StringIO(text, newline="").readlines()
        self._starts = [0, *accumulate(map(len, self._lines))]
        parts = (Part(name, *self._span(node)) for name, node in self.nodes.items())
        self.parts = sorted(parts, key=lambda part: part.start)
        self.sources = {name: text[start:end] for name, start, end in self.parts}

    def sources_for(self, other: "_Script") -> dict[str, str]:
        """A text that is held in a constant which `other` lacks is written out where it is used."""
        new = self.constants - other.constants
        texts = {name: source for name, source in self.sources.items() if name in new}
        sources = {}
        for name, start, end in self.parts:
            names = (node for node in ast.walk(self.nodes[name]) if isinstance(node, ast.Name))
            uses = [Part(n.id, *(at - start for at in self._span(n))) for n in names]
            sources[name] = spliced(self._text[start:end], uses, texts)
        return sources

    def outside_names(self) -> set[str]:
        """Those that an editable function uses, and through which it might reach the tests."""
        functions = [name for name, node in self.nodes.items() if isinstance(node, Function)]
        if not functions:
            return set()
        top = _symbols(self._text).get_symbols()
        bound = {each.get_name() for each in top if each.is_assigned() or each.is_imported()}
        tables = [_symbols(self.sources[name]) for name in functions]
        for table in tables:
            tables += table.get_children()
        used = {s.get_name() for table in tables for s in table.get_symbols() if s.is_global()}
        return used & ((bound - sys.stdlib_module_names - self.nodes.keys()) | _REACHING)

    def _span(self, node: Node) -> tuple[int, int]:
        def offset(line: int, column: int) -> int:
            return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())

        first = min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])
        return offset(first, node.col_offset), offset(
            node.end_lineno or 1, node.end_col_offset or 0
        )


def _excerpted(tree: ast.Module) -> Iterator[tuple[str, Node]]:
    for node in tree.body:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]):
                yield name, node.value
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield node.name, node
            case ast.ImportFrom() if node.module == SOLVERS:
                yield SOLVERS, node
            case _:
                raise ValueError(f"line {node.lineno} is none of the parts that may be edited")


def _symbols(source: str) -> symtable.SymbolTable:
    try:
        with warnings.catch_warnings(action="ignore"):
            return symtable.symtable(source, "the script", "exec")
    except SyntaxError as error:
        raise ValueError(str(error)) from None


def _whole(expression: str) -> str:
    """Literals on several lines are joined only inside brackets."""
    try:
        is_whole = len(parse(expression).body) == 1
    except ValueError:
        is_whole = False
    return expression if is_whole else f"({expression})"
