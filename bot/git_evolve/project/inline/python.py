"""The editable parts of an Inspect or pydantic-evals script.

They are its prompts and stock solvers or, if it has none, the function that it evaluates.
"""

import ast
import io
import re
import symtable
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from git_evolve.config.prompt_blocks import EXCERPT_HEADER
from git_evolve.project.inline.parts import Part, spliced
from git_evolve.project.python_source import Function, last_name, parse

_REACHING = {"globals", "vars", "eval", "exec", "__import__", "__builtins__", "__file__"}
SOLVERS = "inspect_ai.solver"
_TEXT_FIRST = ("system_message", "prompt_template", "user_message", "chain_of_thought")
_TEXT_KEYWORDS = {
    **dict.fromkeys((*_TEXT_FIRST, "assistant_message", "multiple_choice"), ("template",)),
    "self_critique": ("critique_template", "completion_template"),
    "react": ("prompt",),
    "AgentPrompt": ("instructions",),
    "Agent": ("system_prompt", "instructions"),
}
"""Where Inspect and Pydantic AI take a prompt."""
_TIDYING = ("dedent", "cleandoc", "strip", "lstrip", "rstrip", "format")
_PROMPT_NAME = re.compile(r"(?i)prompt|system|instruction|template")
_JUDGING = re.compile(r"(?i)judg|grad|scor|evaluator|rubric")
_PLAIN = (ast.Call, ast.keyword, ast.List, ast.Tuple, ast.Constant, ast.Name, ast.Load)

Node = ast.expr | ast.stmt


def parts(text: str) -> list[Part]:
    return _Script(text).parts


def excerpt(text: str) -> str:
    script = _Script(text)
    statements = (
        source if isinstance(script.nodes[name], ast.stmt) else f"{name} = {_whole(source)}"
        for name, source in script.sources.items()
    )
    return "\n\n".join([EXCERPT_HEADER, *statements]) + "\n"


def graft(onto: str, other: str) -> str:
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
        self.nodes = dict(_excerpted(self._tree)) if is_excerpt else _editable_nodes(self._tree)
        self.constants = set(_text_constants(self._tree))
        self._lines = io.StringIO(text, newline="").readlines()
        self._starts = [0, *accumulate(map(len, self._lines))]
        parts = (Part(name, *self._span(node)) for name, node in self.nodes.items())
        self.parts = sorted(parts, key=lambda part: part.start)
        self.sources = {name: text[start:end] for name, start, end in self.parts}

    def sources_for(self, other: "_Script") -> dict[str, str]:
        """Returns each part's source, with constants that `other` lacks written out in place."""
        new = self.constants - other.constants
        texts = {name: source for name, source in self.sources.items() if name in new}
        sources = {}
        for name, start, end in self.parts:
            names = (node for node in ast.walk(self.nodes[name]) if isinstance(node, ast.Name))
            uses = [Part(n.id, *(at - start for at in self._span(n))) for n in names]
            sources[name] = spliced(self._text[start:end], uses, texts)
        return sources

    def outside_names(self) -> set[str]:
        """Returns the names through which an editable function might reach the tests."""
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
    """Puts brackets around literals that span several lines, which are joined only inside them."""
    try:
        is_whole = len(parse(expression).body) == 1
    except ValueError:
        is_whole = False
    return expression if is_whole else f"({expression})"


def _editable_nodes(tree: ast.Module) -> dict[str, Node]:
    """Returns the nodes that may be edited, by name."""
    constants = _text_constants(tree)
    stock = {alias.name for node in _solver_imports(tree) for alias in node.names}
    given = list(_given(tree, "", {*stock, *constants}))
    uses = _names_in([tree])
    functions = {} if given else dict(_evaluated(tree, uses))
    as_prompts = _names_in([*(node for _, node in given), *functions.values()])
    # A constant that anything else reads may be part of a test or of its scoring.
    nodes: dict[str, Node] = {
        name: text
        for name, text in constants.items()
        if uses[name] == as_prompts[name] + 1 and (as_prompts[name] or _PROMPT_NAME.search(name))
    }
    for name, node in (each for each in given if not isinstance(each[1], ast.Name)):
        numbered = (f"{name}_{n}" if n > 1 else name for n in range(1, len(given) + len(nodes) + 2))
        nodes[next(each for each in numbered if each not in nodes and each not in uses)] = node
    if stock and any(re.search(r"__solver(?:_\d+)?$", name) for name in nodes):
        nodes[SOLVERS] = _solver_imports(tree)[0]
    return nodes | functions


def _text_constants(tree: ast.Module) -> dict[str, ast.expr]:
    """The module's names that hold a text, and that text."""
    held = ((_target(node), _literal(getattr(node, "value", None))) for node in tree.body)
    return {name: text for name, text in held if name and text}


def _names_in(trees: list[ast.AST]) -> Counter[str]:
    return Counter(n.id for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Name))


def _solver_imports(tree: ast.Module) -> list[ast.ImportFrom]:
    imports = (node for node in tree.body if isinstance(node, ast.ImportFrom))
    plain = (node for node in imports if all(not a.asname and a.name != "*" for a in node.names))
    return [node for node in plain if node.module == SOLVERS and not node.level]


def _given(node: ast.AST, owner: str, known: set[str]) -> Iterator[tuple[str, ast.expr]]:
    """What is given as a prompt, or as a solver that only calls Inspect's own, with a name."""
    if _is_judging(node):
        return
    owner = owner or _target(node) or getattr(node, "name", None) or ""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        callee = last_name(node.func)
        for first in node.args[:1] if callee in _TEXT_FIRST else ():
            yield from ((f"{owner}__{callee}", text) for text in _texts(first))
        for keyword in node.keywords:
            if (callee, keyword.arg) == ("Task", "solver") and _is_plain(keyword.value, known):
                children.remove(keyword)
                yield f"{owner}__solver", keyword.value
            elif keyword.arg in _TEXT_KEYWORDS.get(callee, ()):
                yield from ((f"{owner}__{keyword.arg}", text) for text in _texts(keyword.value))
    for child in children:
        yield from _given(child, owner, known)


def _is_judging(node: ast.AST) -> bool:
    """Whether the node is named like a judge, whose prompt decides the score and must stay."""
    marks = [*getattr(node, "decorator_list", ()), *getattr(node, "bases", ())]
    names = [last_name(getattr(mark, "func", mark)) for mark in marks]
    if isinstance(node, ast.keyword):
        names.append(node.arg or "")
    elif "task" not in names:
        names += [_target(node), getattr(node, "name", None) or ""]
    return any(map(_JUDGING.search, names))


def _is_plain(solver: ast.expr, known: set[str]) -> bool:
    nodes = list(ast.walk(solver))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    return all(isinstance(node, _PLAIN) for node in nodes) and names <= known


def _texts(node: ast.expr) -> Iterator[ast.expr]:
    """The literals that an argument holds, and the names that may stand for one."""
    for each in node.elts if isinstance(node, ast.List | ast.Tuple) else [node]:
        if isinstance(inner := _untidied(each), ast.Name) or _literal(inner):
            yield inner


def _literal(node: ast.expr | None) -> ast.expr | None:
    inner = node and _untidied(node)
    return inner if isinstance(inner, ast.Constant) and isinstance(inner.value, str) else None


def _untidied(node: ast.expr) -> ast.expr:
    if not isinstance(node, ast.Call) or last_name(node.func) not in _TIDYING:
        return node
    if last_name(node.func) in ("dedent", "cleandoc"):
        return _untidied(node.args[0]) if node.args else node
    return _untidied(node.func.value) if isinstance(node.func, ast.Attribute) else node


def _target(node: ast.AST) -> str:
    targets = node.targets if isinstance(node, ast.Assign) else []
    targets = [node.target] if isinstance(node, ast.AnnAssign) else targets
    return targets[0].id if len(targets) == 1 and isinstance(targets[0], ast.Name) else ""


def _evaluated(tree: ast.Module, uses: Counter[str]) -> Iterator[tuple[str, Node]]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    given = Counter(
        last_name(argument)
        for call in calls
        if last_name(call.func) in ("evaluate", "evaluate_sync")
        for argument in (*call.args[:1], *(k.value for k in call.keywords if k.arg == "task"))
    )
    for node in (node for node in tree.body if isinstance(node, Function)):
        if 0 < given[node.name] == uses[node.name]:
            yield node.name, node
