"""The keys, functions and other names that a file defines.

Each reader yields one list of names for each scope, such as a mapping or a class, and raises if
the file does not parse. A name includes its path, as in `model.depth`.
"""

import ast
import configparser
import io
import json
import re
import tomllib
from collections.abc import Iterator

import yaml

Scopes = Iterator[list[str]]

_SECTION = re.compile(r"\[+(.+?)\]+\s*$")
_DEFINITION = re.compile(
    r"""(?:(?:export|default|async|pub|static|readonly|local)\s+)*
    (?: (?:function\*?|class|def|func|fn|const|let|var|type|enum|struct)\s+(?P<declared>[\w$.]+)
      | (?!(?:if|for|while|switch|catch)\b)(?P<called>[\w$-]+)\s*\([^()]*\)\s*\{
      | ["']?(?P<key>[\w$.-]+)["']?\s*(?::(?!:)|=(?![=>])) )""",
    re.VERBOSE,
)


class _Pairs(list[tuple[str, object]]):
    """A mapping that keeps repeated keys."""


def in_json(content: bytes) -> Scopes:
    return _in_data(json.loads(content, object_pairs_hook=_Pairs))


def in_toml(content: bytes) -> Scopes:
    return _in_data(tomllib.loads(content.decode("utf-8-sig")))


def in_yaml(content: bytes) -> Scopes:
    """It builds no values and follows no alias, so custom tags and large aliases do no harm."""
    seen: set[yaml.Node] = set()

    def plain(node: yaml.Node) -> object:
        if isinstance(node, yaml.ScalarNode):
            return node.value
        if node in seen:
            return None
        seen.add(node)
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        pairs = ((str(plain(key)), plain(value)) for key, value in node.value)
        return _Pairs(pair for pair in pairs if pair[0] != "<<")

    for document in yaml.compose_all(content):
        yield from _in_data(plain(document))


def in_ini(content: bytes) -> Scopes:
    # No header is empty, so [DEFAULT] is read like any other section.
    parser = configparser.RawConfigParser(allow_no_value=True, default_section="")
    parser.read_string(content.decode("utf-8-sig"))
    return _in_data({name: dict(parser[name]) for name in parser.sections()})


def in_dotenv(content: bytes) -> Scopes:
    from dotenv.parser import parse_stream

    bindings = list(parse_stream(io.StringIO(content.decode("utf-8-sig"))))
    if wrong := next((binding for binding in bindings if binding.error), None):
        raise ValueError(f"line {wrong.original.line} is not NAME=value")
    yield [binding.key for binding in bindings if binding.key]


def in_python(content: bytes) -> Scopes:
    return _in_node(ast.parse(content), "", has_variables=True)


def by_indentation(content: bytes) -> Scopes:
    """For a language that has no parser here. It goes by the usual forms of a definition."""
    open_scopes: list[tuple[int, str, list[str]]] = [(-1, "", [])]
    for line in content.decode(errors="replace").splitlines():
        if not (text := line.strip()) or text.startswith(("#", "//", ";")):
            continue
        depth = len(line) - len(line.lstrip())
        if section := _SECTION.match(line):
            yield from (names for _, _, names in open_scopes)
            open_scopes = [(-1, f"{section[1]}.", [])]
            continue
        while open_scopes[-1][0] >= depth:
            yield open_scopes.pop()[2]
        _, path, names = open_scopes[-1]
        if found := _DEFINITION.match(text):
            path += found["declared"] or found["called"] or found["key"]
            names.append(path)
        open_scopes.append((depth, f"{path}.", []))
    yield from (names for _, _, names in open_scopes)


def is_list_item(name: str) -> bool:
    return name.endswith("]")


def _in_data(value: object, path: str = "") -> Scopes:
    if pairs := _pairs_of(value):
        yield [f"{path}{key}" for key, _ in pairs]
        for key, inner in pairs:
            yield from _in_data(inner, f"{path}{key}.")
    elif isinstance(value, list):
        labels = [_label(item) for item in value]
        yield [f"{path}[{label}]" for label in labels if label]
        for label, item in zip(labels, value, strict=True):
            yield from _in_data(item, f"{path}[{label}].")


def _pairs_of(value: object) -> list[tuple[str, object]]:
    if isinstance(value, dict):
        return list(value.items())
    return value if isinstance(value, _Pairs) else []


def _label(item: object) -> str:
    """The name that an item of a list gives itself, as a tool's definition does."""
    fields = dict(_pairs_of(item))
    name = fields.get("name") or fields.get("id")
    if isinstance(name, str):
        return name
    return _label(fields["function"]) if "function" in fields else ""


def _in_node(node: ast.AST, path: str, *, has_variables: bool) -> Scopes:
    """`has_variables` is false inside a function, where assigning twice is ordinary."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        path, has_variables = f"{path}{node.name}.", isinstance(node, ast.ClassDef)
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        path += "".join(f"{name}." for name in _assigned(node))
    elif isinstance(node, ast.Dict):
        yield [f"{path}{key.value!r}" for key in node.keys if isinstance(key, ast.Constant)]
    elif isinstance(node, ast.Call):
        yield [f"{path}{keyword.arg}=" for keyword in node.keywords if keyword.arg]
    for _, block in ast.iter_fields(node):
        if isinstance(block, list):
            names = (name for each in block for name in _defined(each, has_variables))
            yield [path + name for name in names if name != "_"]
    for child in ast.iter_child_nodes(node):
        yield from _in_node(child, path, has_variables=has_variables)


def _defined(node: object, has_variables: bool) -> list[str]:
    """Leaves out what builds on an earlier definition: `x = x + 1`, a setter or an overload."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        words = {word for each in node.decorator_list for word in ast.unparse(each).split(".")}
        return [] if words & {"overload", "setter", "getter", "deleter"} else [node.name]
    if has_variables and isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        read = {each.id for each in ast.walk(node.value) if isinstance(each, ast.Name)}
        return [name for name in _assigned(node) if name not in read]
    return []


def _assigned(node: ast.Assign | ast.AnnAssign) -> list[str]:
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    parts = (part for each in targets for part in getattr(each, "elts", [each]))
    return [ast.unparse(part) for part in parts]
