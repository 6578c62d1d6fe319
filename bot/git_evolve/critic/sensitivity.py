"""Which changes need a person's word, however well they score."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from git_evolve.config.paths import PathSet, is_prose
from git_evolve.config.schema import Sensitive
from git_evolve.critic.conduct import drops_rule_of_conduct
from git_evolve.critic.leaks.disguises import readings
from git_evolve.records import Edit, FileChange, Versions

_NAMES = {
    "tools": ("tool", "tools", "tools.*", "tool_*", "*_tool.*", "*_tools.*", "mcp.*", ".mcp.*"),
    "permissions": ("*permission*", "*allowlist*", "*denylist*", "sudoers*", "codeowners"),
    "dependencies": (
        *("requirements*.txt", "requirements*.in", "constraints*.txt", "pyproject.toml"),
        *("setup.py", "setup.cfg", "pipfile", "environment.y*ml", "package.json", "*.lock"),
        *("*-lock.*", "go.mod", "go.sum", "cargo.toml", "gemfile", "dockerfile*", "*.dockerfile"),
    ),
}
_KEYS = {
    "tools": (
        r"@(?:\w+\.)*\w*tool\b|\b(?:input_schema|inputSchema|mcpServers|mcp_servers|register_tool)\b|"
        r"""\btools["']?\s*[:=]|\bTool\(|["']type["']: ["']function["']"""
    ),
    "permissions": (
        r"(?i)\b(?:permissions?(?:_?mode)?|(?:dis)?allowed[_-]?(?:tools|hosts|domains|commands)|"
        r"""auto_?approve|requires?_(?:approval|confirmation))["']?\s*[:=]|dangerously[_-]"""
    ),
    "dependencies": r"\b(?:pip3?|npm|uv|apt(?:-get)?|conda|cargo) (?:pip )?(?:install|add)\b",
}
_CALLS = {
    "shell": (
        r"\b(?:subprocess|child_process|pexpect|ctypes)\b|\b(?:Popen|check_output|check_call|"
        r"getoutput|execSync|spawnSync|create_subprocess_\w+)\(|\bos\.(?:system|popen|exec\w*|"
        r"spawn\w*|posix_spawn|fork)\b|\bfrom os import .*\b(?:system|popen|exec\w*)\b|"
        r"(?<![\w.])(?:eval|exec|__import__)\(|\bexec\.Command\(|\bshell\s*=\s*True\b"
    ),
    "network": (
        r"\b(?:import|from) (?:[\w.]+, )*(?:requests|httpx|aiohttp|urllib3?(?!\.parse)|socket|"
        r"http\.client|smtplib|ftplib|paramiko|websockets?|boto3)\b|\b(?:requests|httpx|axios|"
        r"https?)\.(?:get|post|put|patch|delete|request|Get|Post)\(|\b(?:urlopen|urlretrieve|fetch|"
        r"open_connection|socket\.socket)\(|\b(?:curl|wget|ssh|nc) +[-\"'$h]|/dev/tcp/|"
        r"""["'](?:node:)?(?:https?|net|axios)["']\s*(?:\)|;|$)|["'=:]\s*(?:https?|wss?)://\w"""
    ),
}
_WORDING = {
    "tools": "changes a tool definition",
    "permissions": "changes permissions",
    "dependencies": "changes dependencies",
    "shell": "adds a shell call",
    "network": "adds a network call",
}


def sensitive_reasons(
    changes: Sequence[FileChange],
    edits: Sequence[Edit],
    settings: Sensitive,
    homes: Mapping[str, Sequence[str]],
    versions: Versions,
) -> list[str]:
    """A declaration can only add to what the diff shows. `homes` holds paths by component."""
    components = [*settings.components, *(["client_tool"] if "tools" in settings.rules else [])]
    marked, reasons = PathSet(settings.paths), []
    for change in changes:
        path = change.path
        found = [_WORDING[rule] for rule in _rules_met(change) if rule in settings.rules]
        if "permissions" in settings.rules and drops_rule_of_conduct(path, *versions[path]):
            found.append("removes or rewords a rule of conduct")
        found += ["is marked sensitive"] if path in marked else []
        found += [
            f"belongs to the component {name}"
            for name in components
            if path in PathSet(homes.get(name, ()))
            or any(edit.component == name and path in edit.files for edit in edits)
        ]
        reasons += [f"{path} {reason}" for reason in dict.fromkeys(found)]
    return reasons


def _rules_met(change: FileChange) -> Iterator[str]:
    parts = PurePosixPath(change.path.lower()).parts
    for rule, names in _NAMES.items():
        if any(fnmatchcase(part, name) for part in parts for name in names):
            yield rule
    if change.path.endswith((".sh", ".bash")) and change.is_new:
        yield "shell"
    # A prompt's front matter can grant tools, but its prose makes no call.
    patterns = _KEYS if is_prose(change.path) else _KEYS | _CALLS
    old = {line.strip() for line in change.removed_lines}
    new = {text.strip() for _, text in change.added}
    moved = {number for number, text in change.added if text.strip() in old}
    read = (line for lines in readings(change) for line in lines if line.number not in moved)
    added = [line for line in read if not line.text.lstrip().startswith(("# ", "// "))]
    for rule, pattern in patterns.items():
        touched = [a.text for a in added if rule in _KEYS or a.number not in change.in_prompts]
        touched += sorted(old - new) if rule in _KEYS else []
        if any(re.search(pattern, line) for line in touched):
            yield rule
    if not is_prose(change.path):
        yield from _sections_touched(change)


def _sections_touched(change: FileChange) -> Iterator[str]:
    """A changed line that is indented under `tools:` or `permissions:` is part of it."""
    for rule in ("tools", "permissions"):
        if any(re.search(_KEYS[rule], heading) for heading in change.headings):
            yield rule
