"""The structure of a file: whether it parses, which names it defines, and what a line is nested in.

Each reader yields one list of names for each scope, such as a mapping or a class, and raises if
the file does not parse. A name includes its path, as in `model.depth`.
"""

import ast
import configparser
import io
import json
import re
import tomllib
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

import yaml

from git_evolve.config.paths import is_prose

Scopes = Iterator[list[str]]
_Reader = Callable[[bytes], Scopes]


_JINJA = re.compile(rb"\{%-?\s*(?:if|for|include|set|block)\b|\{\{-?\s*[\w.]+\s*\|")
"""What sets Jinja apart from other templates with double braces."""
_FRONT_MATTER = re.compile(rb"---\r?\n(.*?\n)---", re.DOTALL)
_INDENTED = (
    *(".json", ".jsonc", ".json5", ".toml", ".yaml", ".yml", ".env", ".envrc", ".ini", ".cfg"),
    *(".conf", ".properties", ".hcl", ".tf", ".tfvars", ".py", ".js", ".mjs", ".cjs", ".jsx"),
    *(".ts", ".mts", ".tsx", ".sh", ".bash", ".rb", ".go", ".rs", ".lua", ".php"),
)
"""Without a parser, or in a dialect that it refuses, these are read by their indentation."""

_SECTION = re.compile(r"\[+(.+?)\]+\s*$")
_DEFINITION = re.compile(
    r"""(?:(?:export|default|async|pub|static|readonly|local)\s+)*
    (?: (?:function\*?|class|def|func|fn|const|let|var|type|enum|struct)\s+(?P<declared>[\w$.]+)
      | (?!(?:if|for|while|switch|catch)\b)(?P<called>[\w$-]+)\s*\([^()]*\)\s*\{
      | ["']?(?P<key>[\w$.-]+)["']?\s*(?::(?!:)|=(?![=>])) )""",
    re.VERBOSE,
)


def new_syntax_error(path: str, old: bytes | None, new: bytes | None) -> str | None:
    """The error that an edit causes. A file that did not parse before is in another dialect."""
    if new is None or (parser := _parser(path, old)) is None:
        return None
    before = Counter[str]() if old is None else _read(parser, old)
    if isinstance(before, str):
        return None
    if isinstance(after := _read(parser, new), str):
        return after
    repeated = (name for name, count in after.items() if count > 1 >= before[name])
    # Items of a list, such as `tools.[search]`, may repeat.
    name = next((name for name in repeated if not name.endswith("]")), None)
    return name and f"it defines {name} twice"


def is_sound_merge(path: str, merged: bytes, sides: Sequence[bytes]) -> bool:
    """Whether it parses as its sides do, and defines only what one of them does, and only once.

    A name that neither side has is a key or a function that landed in the other's new section.
    """
    reader = _parser(path, b"".join(sides))
    if reader and not any(isinstance(_read(reader, side), str) for side in sides):
        if not _adds_no_name(reader, merged, sides):
            return False
    elif _suffix(path) in _INDENTED:
        return _adds_no_name(_by_indentation, merged, sides)
    return not is_prose(path) or _adds_no_name(_front_matter, merged, sides)


def _adds_no_name(reader: _Reader, merged: bytes, sides: Sequence[bytes]) -> bool:
    """Whether no name is new or newly repeated. One that a side repeats may repeat again."""
    if isinstance(names := _read(reader, merged), str):
        return False
    known = Counter[str]()
    for side in sides:
        known |= Counter(_read(reader, side))
    return all(count <= known[name] or known[name] > 1 for name, count in names.items())


def _front_matter(content: bytes) -> Scopes:
    found = _FRONT_MATTER.match(content)
    return _by_indentation(found[1] if found else b"")


def _suffix(path: str) -> str:
    name = PurePosixPath(path).name.lower()
    suffix = f".{name.rpartition('.')[2]}"
    return ".env" if name.startswith(".env.") and suffix not in _PARSERS else suffix


def _parser(path: str, content: bytes | None) -> _Reader | None:
    is_template = content and is_prose(path) and _JINJA.search(content)
    return _PARSERS.get(_suffix(path), _in_jinja if is_template else None)


@lru_cache(64)
def _read(reader: _Reader, content: bytes) -> Counter[str] | str:
    """How often one scope defines each name at most, or else why the file does not parse."""
    names = Counter[str]()
    try:
        with warnings.catch_warnings(action="ignore"):
            for scope in reader(content):
                for name, count in Counter(scope).items():
                    names[name] = max(names[name], count)
    except (SyntaxError, ValueError, RecursionError, yaml.YAMLError, configparser.Error) as error:
        return " ".join(str(error).split())
    return names


class _Pairs(list[tuple[str, object]]):
    """A mapping that keeps repeated keys."""


def _in_json(content: bytes) -> Scopes:
    return _in_data(json.loads(content, object_pairs_hook=_Pairs))


def _in_toml(content: bytes) -> Scopes:
    return _in_data(tomllib.loads(content.decode("utf-8-sig")))


def _in_yaml(content: bytes) -> Scopes:
    """Reads YAML without building values, so that custom tags and large aliases do no harm."""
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


def _in_ini(content: bytes) -> Scopes:
    # No header is empty, so [DEFAULT] is read like any other section.
    parser = configparser.RawConfigParser(allow_no_value=True, default_section="")
    parser.read_string(content.decode("utf-8-sig"))
    return _in_data({name: dict(parser[name]) for name in parser.sections()})


def _in_dotenv(content: bytes) -> Scopes:
    from dotenv.parser import parse_stream

    bindings = list(parse_stream(io.StringIO(content.decode("utf-8-sig"))))
    if wrong := next((binding for binding in bindings if binding.error), None):
        raise ValueError(f"line {wrong.original.line} is not NAME=value")
    yield [binding.key for binding in bindings if binding.key]


def _in_python(content: bytes) -> Scopes:
    return _in_node(ast.parse(content), "", has_variables=True)


def _in_jinja(content: bytes) -> Scopes:
    import jinja2

    extensions = ["jinja2.ext.do", "jinja2.ext.loopcontrols", "jinja2.ext.i18n"]
    try:
        template = jinja2.Environment(extensions=extensions).parse(content.decode())
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.message}") from None
    yield [node.name for node in template.body if isinstance(node, jinja2.nodes.Macro)]
    yield [node.name for node in template.find_all(jinja2.nodes.Block)]


def _in_xml(content: bytes) -> Scopes:
    from defusedxml import ElementTree

    ElementTree.fromstring(content)
    yield []


def _by_indentation(content: bytes) -> Scopes:
    """Reads a language that has no parser here, by the usual forms of a definition."""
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
    """Reads Python. `has_variables` is false in a function, where assigning twice is ordinary."""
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
    """The names that it defines, except in `x = x + 1`, a setter or an overload."""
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


def headings_over(text: str, numbers: Collection[int]) -> Iterator[str]:
    """The lines that these are nested in, each with its decorators."""
    above: list[tuple[float, str]] = []
    decorators = ""
    for number, line in enumerate(text.split("\n"), 1):
        if not (content := line.strip()):
            continue
        # YAML lets a list stand as far left as its key.
        depth = len(line) - len(line.lstrip()) + 0.5 * content.startswith(("- ", ")"))
        while above and above[-1][0] >= depth:
            above.pop()
        above.append((depth, decorators + content))
        decorators = f"{decorators}{content} " if content.startswith("@") else ""
        if number in numbers:
            yield from (heading for _, heading in above)


_PARSERS: dict[str, _Reader] = {
    ".py": _in_python,
    ".json": _in_json,
    ".toml": _in_toml,
    ".env": _in_dotenv,
    ".xml": _in_xml,
    **dict.fromkeys((".yaml", ".yml"), _in_yaml),
    **dict.fromkeys((".ini", ".cfg"), _in_ini),
    **dict.fromkeys((".j2", ".jinja", ".jinja2"), _in_jinja),
}
