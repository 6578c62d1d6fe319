"""What the program offers to scripts, as one line for each flag, config value and JSON key."""

import json

import click

from git_evolve.cli.main import main
from support.releases import patch

_LEAK = "candidate/main/3-a-worked-example-shows-how"
_RATING = "--severity 1 --fixability 1 --breadth 1 --side-effect 0"
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "minLength", "minItems")
JSON_COMMANDS = [
    *("status", "log", "show 4", "blame evolve/main agent/system.md", "report", "tasks", "check"),
    *("review mine --base main", f"screen {_LEAK} --base main", "test", "rejudge", "audit"),
    *("run --rounds 0", "run --name patterns --rounds 0", "revert", "gc", "sync", "approve"),
    *("waive", "pattern list", "pattern show p1", "pattern score", "pattern scenarios p1"),
    *("pattern history p1", "pattern register Slow", "pattern tag p1 task-3", "pattern retire p1"),
    *(f"pattern rate p1 {_RATING}", "pattern decide draw", "pattern merge p1 p2"),
    *("runs", "discard main"),
]
"""Each is given in the repository of `finished.py`."""


def flags(command=main, name="git-evolve"):
    yield f"command {name}"
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for place, argument in enumerate(arguments, 1):
        yield f"command {name} ARGUMENT {place}{'' if argument.required else ', optional'}"
    for parameter in command.params:
        for flag in parameter.opts if parameter not in arguments else ():
            yield f"command {name} {flag}{'' if parameter.is_flag else ' VALUE'}"
        for choice in getattr(parameter.type, "choices", ()):
            yield f"command {name} {parameter.opts[0]} {choice}"
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(inner, f"{name} {word}")


def config_values(schema, part=None, path="evolve.yaml"):
    part = schema if part is None else part
    if "$ref" in part:
        yield from config_values(schema, schema["$defs"][part["$ref"].rpartition("/")[2]], path)
    for option in part.get("anyOf", ()):
        yield from config_values(schema, option, path)
    values = part.get("enum", [part["const"]] if "const" in part else [])
    yield from (f"config {path} = {json.dumps(value)}" for value in values)
    if "type" in part and not values:
        bounds = (f", {key} {part[key]}" for key in _BOUNDS if key in part)
        yield f"config {path}: {part['type']}{''.join(bounds)}"
    if "default" in part:
        yield f"config {path} defaults to {json.dumps(part['default'])}"
    for key, inner in part.get("properties", {}).items():
        if key in part.get("required", ()):
            yield f"config {path}.{key} is required"
        yield from config_values(schema, inner, f"{path}.{key}")
    for key in ("items", "additionalProperties"):
        if isinstance(part.get(key), dict):
            yield from config_values(schema, part[key], f"{path}.*")


def json_keys(finished, command):
    words = command.split()
    if command == "approve":
        step = patch("tool", range(44))
        step["write"]["agent/tools/search.yaml"] = "name: search"
        step["edits"][0]["files"].append("agent/tools/search.yaml")
        finished.will_propose(step)
        finished.evolve("run", "--name", "held", "--policy", "rrsi", "--rounds", "1")
        words += ["1", "--name", "held", "--reason", "Read."]
    elif command == "waive":
        [finding, *_] = finished.json("screen", _LEAK, "--base", "main", status=1)["findings"]
        words += [finding["id"], "--reason", "Read."]
    elif command == "audit":
        finished.world(fixes_by_model=list(range(32, 44)))  # so that one removal is tested alone
    elif command == "sync":
        finished.git("init", "--quiet", "--bare", str(finished.outside / "remote.git"))
        finished.git("remote", "add", "origin", str(finished.outside / "remote.git"))
    printed = finished.lines(*words, status=int(words[0] == "screen"))
    return {f"json {command}: {key}" for key in _keys(printed)}


def _keys(value, prefix=""):
    if isinstance(value, list):
        return {key for item in value for key in _keys(item, prefix)}
    items = value.items() if isinstance(value, dict) else ()
    return {
        found for key, item in items for found in (prefix + key, *_keys(item, f"{prefix}{key}."))
    }
