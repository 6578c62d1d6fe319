"""Reading text and YAML of a bounded size, keeping ids and numbers as they were written."""

import re
from typing import Any

import ftfy
import yaml

from git_evolve.errors import ConfigError

MAX_DEPTH = 100
MEGABYTE = 1_000_000
_ALIASED_VALUES = 1_000_000
_ALIASED_CHARACTERS = 100 * MEGABYTE
_NOT_A_DECIMAL = re.compile(r"[-+]?0[\d_]+|.*:.*")
"""YAML 1.1 reads 010 as 8, and 12:30 as 750."""


def read_text(name: str, content: bytes, megabytes: int) -> str:
    """Returns the text of a file in UTF-8, UTF-16 or Windows-1252, unless it is too large."""
    if len(content) > megabytes * MEGABYTE:
        raise ConfigError(
            f"{name}: is {len(content) / MEGABYTE:,.0f} MB, and the limit is {megabytes} MB. "
            "Keep large inputs in files of their own, and name them here."
        )
    try:
        text, encoding = ftfy.guess_bytes(content)
    except UnicodeError as error:
        raise ConfigError(f"{name}: is not text ({error}). Save it as UTF-8.") from None
    if not encoding.startswith("utf") and not content.decode(errors="ignore").isascii():
        # Either reading would garble some letters, and with them an expected answer.
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise ConfigError(
            f"{name}:{line}: this line is not UTF-8, although other parts of the file are. "
            "Retype its special characters, and save the file as UTF-8."
        )
    return text.removeprefix("\ufeff")


def too_deep(place: str) -> ConfigError:
    return ConfigError(f"{place}: is nested more than {MAX_DEPTH} deep. Flatten it.")


class _Loader(yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader):  # type: ignore[misc]
    """Loads ids, and numbers such as 010, as text, since YAML would change them."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag.endswith((":int", ":float")) and _NOT_A_DECIMAL.fullmatch(str(node.value)):
            return node.value
        return super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        for key, value in node.value:
            is_id = str(key.value).lower() == "id" and isinstance(value, yaml.ScalarNode)
            given = mapping.get(key.value) if is_id else None
            if given is not None and str(given).lower() != value.value.lower():
                mapping[key.value] = value.value
        return mapping


class _LiteralLoader(_Loader):
    """Also keeps as text whatever would not be written back as it was typed: 3.10, 0x1F, on."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        if not node.tag.endswith((":int", ":float", ":bool", ":timestamp")):
            return value
        is_kept = node.value.lower() in (str(value).lower(), "yes", "no")
        return value if is_kept else node.value


def literal_yaml(root: yaml.Node) -> Any:
    """Builds the data with scalars as they were typed, so that an answer of 3.10 keeps its 0."""
    return _LiteralLoader("").construct_document(root)


def load_yaml(name: str, text: str) -> tuple[Any, yaml.Node | None]:
    """Returns the data, and the nodes that know its line numbers."""
    try:
        _check_shape(name, text)
        loader = _Loader(text)
        root = loader.get_single_node()
        return root and loader.construct_document(root), root
    except yaml.MarkedYAMLError as error:
        place = f"{name}:{error.problem_mark.line + 1 if error.problem_mark else 1}"
        if "nesting depth" in str(error.problem):
            raise too_deep(place) from None
        if ":\xa0" in text:
            line = text.partition(":\xa0")[0].count("\n") + 1
            raise ConfigError(
                f"{place}: not valid YAML. Line {line} has a no-break space after a colon; "
                "replace it with a plain one."
            ) from None
        raise ConfigError(
            f"{place}: not valid YAML: {error.problem}. Indent "
            "with spaces, close brackets, and quote a value that has ': ' or starts with '*'."
        ) from None
    except yaml.YAMLError as error:
        line = text.encode().count(b"\n", 0, getattr(error, "position", 0)) + 1
        raise ConfigError(f"{name}:{line}: holds a control character. Remove it.") from None
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        raise ConfigError(f"{name}: a date or number is not valid: {error}. Quote it.") from None


def _check_shape(name: str, text: str) -> None:
    """Refuses deep nesting, repeated keys and alias bombs, before anything is built."""
    anchors: dict[str | None, _NodeSize] = {}
    open_nodes, aliased = [_NodeSize()], _NodeSize()
    for event in yaml.parse(text, _Loader):
        place = f"{name}:{event.start_mark.line + 1 if event.start_mark else 1}"
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append(_NodeSize(event.anchor, isinstance(event, yaml.MappingStartEvent)))
            anchors.pop(event.anchor, None)
            if len(open_nodes) > MAX_DEPTH + 1:
                raise too_deep(place)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            node = open_nodes.pop()
            node.depth += 1
            anchors[node.anchor] = node
        elif isinstance(event, yaml.ScalarEvent):
            node = anchors[event.anchor] = _NodeSize(characters=len(event.value))
            open_nodes[-1].refuse_repeat(event.value, place)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ConfigError(
                    f"{place}: not valid YAML: *{event.anchor} names no finished anchor. "
                    "Quote a value that starts with '*'."
                )
            aliased.add(node := anchors[event.anchor])
            if len(open_nodes) + node.depth > MAX_DEPTH + 1:
                raise too_deep(place)
            if aliased.values > _ALIASED_VALUES or aliased.characters > _ALIASED_CHARACTERS:
                raise ConfigError(
                    f"{place}: its aliases stand for more than {_ALIASED_VALUES:,} values or "
                    f"{_ALIASED_CHARACTERS // MEGABYTE} MB. Use fewer."
                )
        else:
            continue
        open_nodes[-1].add(node)


class _NodeSize:
    """How large a node is once its aliases are expanded."""

    def __init__(self, anchor: str | None = None, is_map: bool = False, characters: int = 0):
        self.anchor, self.characters = anchor, characters
        self.values, self.depth = 1, 0
        self._children = 0
        self._keys = set[str]() if is_map else None

    def add(self, child: "_NodeSize") -> None:
        self.values += child.values
        self.characters += child.characters
        self.depth = max(self.depth, child.depth)
        self._children += 1

    def refuse_repeat(self, scalar: str, place: str) -> None:
        if self._keys is not None and self._children % 2 == 0 and scalar != "<<":
            if scalar in self._keys:
                raise ConfigError(f"{place}: {scalar}: given twice. Keep one.")
            self._keys.add(scalar)
