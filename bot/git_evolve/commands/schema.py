"""A JSON Schema of `evolve.yaml`, with which editors complete and check it."""

from typing import Any

from git_evolve.config.policy import Policy, shipped_policies
from git_evolve.config.schema import Config

_TEXT = {"type": "string"}


def json_schema() -> dict[str, Any]:
    schema, policy = Config.model_json_schema(), Policy.model_json_schema()
    sections = schema["$defs"] | policy.pop("$defs")
    for section in (*_policy_sections(policy, sections), policy):
        section.pop("required", None)  # the rest comes from the policy that it extends
    names = {"anyOf": [{"enum": sorted(shipped_policies())}, _TEXT]}
    policy["properties"]["extends"] = {"anyOf": [*names["anyOf"], {"type": "null"}]}
    schema["properties"]["policy"] = {"anyOf": [*names["anyOf"], policy]}
    runner = sections["Runner"]["anyOf"][0]
    runner.pop("required")
    runner["anyOf"] = [{"required": ["command"]}, {"required": ["function"]}]
    sections["Proposer"]["properties"]["search"]["anyOf"].append({"const": True})
    schema["properties"]["proposer"]["anyOf"].append({"const": "search"})
    schema |= {"$defs": sections, "title": "evolve.yaml"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_described(schema)}


def _policy_sections(policy: dict[str, Any], sections: dict[str, Any]) -> list[dict[str, Any]]:
    references = (key.get("$ref") for key in policy["properties"].values())
    return [sections[reference.rpartition("/")[2]] for reference in references if reference]


def _described(part: Any) -> Any:
    """Turns each field's example, a line of YAML, into a description for tooltips."""
    if isinstance(part, list):
        return list(map(_described, part))
    if not isinstance(part, dict):
        return part
    described = {key: _described(value) for key, value in part.items() if key != "default"}
    if isinstance(part.get("default"), str | int | float):
        described["default"] = part["default"]
    if isinstance(part.get("examples"), list):
        described["description"] = f"For example: {described.pop('examples')[0]}"
    return described
