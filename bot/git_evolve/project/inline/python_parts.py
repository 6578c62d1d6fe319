"""Which stretches of an eval script are the agent's, and not its tests or their scoring."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from git_evolve.project.python_source import Function, last_name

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


def editable_nodes(tree: ast.Module) -> dict[str, Node]:
    """By name. A script without prompts may instead define the function that it evaluates."""
    constants = text_constants(tree)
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


def text_constants(tree: ast.Module) -> dict[str, ast.expr]:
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
    """A judge may be an agent too, and its prompt decides the score."""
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
