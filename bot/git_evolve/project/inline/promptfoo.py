"""The one editable part of a promptfoo config in YAML or JSON: `prompts`, with its value."""

import re
from collections.abc import Iterator

import yaml

from git_evolve.project.inline.parts import Part, spliced

_KEY = "prompts"
_READ_OTHERWISE = re.compile(r"[\x85\u2028\u2029]|[\r\n][^\s#\]-]|[\r\n]---")
"""What promptfoo's YAML parser might take for the start of another key, where ours does not."""


def parts(text: str) -> list[Part]:
    try:
        return list(_prompts(text))
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def excerpt(text: str) -> str:
    section = "".join(text[start:end] for _, start, end in parts(text))
    return f"{{\n  {section}\n}}\n" if text.lstrip().startswith("{") else f"{section}\n"


def graft(onto: str, other: str) -> str:
    new = {name: other[start:end] for name, start, end in parts(other)}
    if not new:
        raise ValueError(f"it has no `{_KEY}`, or they hold an anchor or an alias")
    return spliced(onto, parts(onto), new)


def _prompts(text: str) -> Iterator[Part]:
    """Yields the part, if there is one, without reading the many tests that may follow it."""
    events = yaml.parse(text, yaml.SafeLoader)
    root = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    while isinstance(root, yaml.MappingStartEvent) and (key := _node(events)):
        value = _node(events)
        if getattr(key[0], "value", None) != _KEY:
            continue
        # A block's own end lies past any comments, which may be about the tests.
        closed = (e for e in value if isinstance(e, yaml.ScalarEvent) or _span(e)[0] < _span(e)[1])
        start, end = _span(key[0])[0], max((_span(event)[1] for event in closed), default=0)
        end = len(text[:end].rstrip())
        if not root.flow_style:
            end += len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])
        # Through an anchor, a prompt could change a test or read one.
        is_tied = any(getattr(event, "anchor", None) for event in (*key, *value))
        if not is_tied and not _READ_OTHERWISE.search(text, start, end):
            yield Part(_KEY, start, end)
        return


def _node(events: Iterator[yaml.Event]) -> list[yaml.Event]:
    """Takes the events of the next key or value. There are none at the end of the mapping."""
    taken, depth = [], 0
    for event in events:
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth < 0:
            break
        taken.append(event)
        if not depth:
            break
    return taken


def _span(event: yaml.Event) -> tuple[int, int]:
    assert event.start_mark and event.end_mark
    return event.start_mark.index, event.end_mark.index
