"""Reading from a Dockerfile which images it is built from."""

import re

_HERE_DOCUMENT = re.compile(r"""<<-?["']?(\w+)["']?.*?\n\t*\1$""", re.DOTALL | re.MULTILINE)
_SYNTAX = re.compile(r"#\s*syntax\s*=\s*(\S+)", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)")


def base_images(dockerfile: bytes) -> list[str]:
    """Those that its stages start from, copy from or mount, and that of a `# syntax` line."""
    text = dockerfile.decode(errors="replace").replace("\r\n", "\n")
    images = [syntax[1]] if (syntax := _SYNTAX.match(text)) else []
    stages: set[str] = set()
    defaults: dict[str, str] = {}
    for instruction, *words in _instructions(text):
        plain = [word for word in words if not word.startswith("--")]
        if instruction.upper() == "ARG" and not stages:
            pairs = (word.partition("=") for word in plain)
            defaults |= {name: _expanded(value.strip("\"'"), defaults) for name, _, value in pairs}
        flags = " ".join(word for word in words if word.startswith(("--from=", "--mount=")))
        is_stage = instruction.upper() == "FROM"
        sources = plain[:1] if is_stage else re.findall(r"\bfrom=([^,\s]+)", flags)
        images += [n for n in (_expanded(s, defaults) for s in sources) if n.lower() not in stages]
        if is_stage:
            stages |= {"scratch", *(name.lower() for name in plain[2:])}
    # A number names an earlier stage.
    return [name for name in dict.fromkeys(images) if name != "scratch" and not name.isdecimal()]


def _instructions(text: str) -> list[list[str]]:
    """Each as its words."""
    text = re.sub(r"(?m)^[ \t]*#.*\n?", "", _HERE_DOCUMENT.sub("", text))
    lines = re.sub(r"\\[ \t]*\n", " ", text).splitlines()
    return [line.split() for line in lines if line.strip()]


def _expanded(word: str, values: dict[str, str]) -> str:
    return _VARIABLE.sub(lambda found: values.get(found[1] or found[3]) or found[2] or "", word)
