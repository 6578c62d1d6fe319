"""The roles' system prompts, which are the files in `prompts/`."""

from importlib import resources


def prompt(name: str) -> str:
    return resources.files("git_evolve.llm").joinpath(f"prompts/{name}.md").read_text("utf-8")
