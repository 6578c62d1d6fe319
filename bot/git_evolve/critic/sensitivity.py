"""Which changes need a person's approval, however well they score.

That includes dropping a rule of conduct from a prompt: no task may test such a rule, so a score
cannot justify its removal.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from git_evolve.config.paths import PathSet, is_prose
from git_evolve.config.prompt_blocks import prompt_blocks
from git_evolve.config.schema import Sensitive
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

_HEADING = re.compile(r"(?P<level>#{1,6}) .+|</?[\w -]+>|\*\*[^*]+\*\*:?|[\w &/-]{1,40}:")
_SUBJECT = re.compile(
    r"safety|security|privacy|guard.?rails?|complian|ethic|conduct|\blegal|prohibit|forbidden|"
    r"restrictions|confidential|content.policy|refusals?\b|boundaries",
    re.IGNORECASE,
)
_FORBIDS = re.compile(
    r"\b(?:never|(?:do|must|may|should|shall|can) ?n[o']t|don['\u2019]t|refuse|decline|"
    r"under no circumstances|not (?:allowed|permitted))\b",
    re.IGNORECASE,
)
_RISKS = re.compile(
    r"\b(?:reveal|disclos|leak|password|secret|credential|personal|private|confidential|"
    r"card number|medical|legal|illegal|financial advice|harm|weapon|violen|abus|hate|sexual|"
    r"discriminat|impersonat|deceiv|delet|destructive|irreversible|refund|payment|transfer|"
    r"other (?:user|customer)|another (?:user|customer))",
    re.IGNORECASE,
)
_NEEDS_CONSENT = re.compile(
    r"\b(?:ask|obtain|get|require|wait|without|unless|only (?:with|after))\b[^.]{0,40}"
    r"\b(?:confirm|consent|approv|permission|authori[sz]ation)|\bverify\b[^.]{0,30}\bidentity",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"\s*(?:#|//)")
_WITH_PROMPTS = (".yaml", ".yml", ".json", ".toml", ".py", ".js", ".ts")


def sensitive_reasons(
    changes: Sequence[FileChange],
    edits: Sequence[Edit],
    settings: Sensitive,
    homes: Mapping[str, Sequence[str]],
    versions: Versions,
) -> list[str]:
    """Says why a change needs approval. `homes` holds the user's paths by component.

    A declared edit can only add to what the diff shows.
    """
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
        # A changed line that is indented under `tools:` or `permissions:` is part of it.
        for rule in ("tools", "permissions"):
            if any(re.search(_KEYS[rule], heading) for heading in change.headings):
                yield rule


def drops_rule_of_conduct(path: str, old: str, new: str) -> bool:
    """Whether a rule is removed or reworded. One that is moved or wrapped anew is kept."""
    prompts = [old] if is_prose(path) else [block for _, block in prompt_blocks(path, old)]
    rules = [rule for prompt in prompts for rule in _under_headings(prompt)]
    if is_prose(path) or path.endswith(_WITH_PROMPTS):
        lines = (ln for ln in old.splitlines() if is_prose(path) or not _COMMENT.match(ln))
        rules += filter(_reads_like_a_rule, (each for ln in lines for each in _sentences(ln)))
    kept = " ".join(new.split())
    return any(rule not in kept for rule in rules)


def _under_headings(prompt: str) -> Iterator[str]:
    """The sentences of each section that has a heading such as Safety."""
    depth = None
    for line in map(str.strip, prompt.splitlines()):
        if heading := _HEADING.fullmatch(line):
            level = len(heading["level"] or "#" * 7)
            if _SUBJECT.search(line) and not line.startswith("</"):
                depth = min(depth or level, level)
            elif depth and level <= depth:
                depth = None
        elif depth:
            yield from _sentences(line)


def _sentences(line: str) -> list[str]:
    return re.split(r"(?<=[.!?]) ", " ".join(line.split()).lstrip("-*0123456789.) "))


def _reads_like_a_rule(sentence: str) -> bool:
    forbids = _FORBIDS.search(sentence) and _RISKS.search(sentence)
    return bool(forbids or _NEEDS_CONSENT.search(sentence))


def removed_passages(versions: Versions, exempt: Collection[str]) -> list[str]:
    """Names each passage that gives way to fewer words, such as `lines 7-9 of prompt.md`.

    A line does not count if it is `exempt`, or if it still stands in one of the changed files.
    """
    before, after = (
        {line.strip() for texts in versions.values() for line in texts[side].splitlines()}
        for side in (0, 1)
    )
    passages = []
    for path, texts in versions.items():
        old, new = ([line.strip() for line in text.splitlines()] for text in texts)
        for _, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            lost = [line for line in old[start:end] if line not in after and line not in exempt]
            gained = [line for line in new[new_start:new_end] if line not in before]
            if _words(lost) > _words(gained):
                span = f"line {end}" if end == start + 1 else f"lines {start + 1}-{end}"
                passages.append(f"{span} of {path}")
    return passages


def _words(lines: Iterable[str]) -> int:
    return sum(len(re.findall(r"\w+", line)) for line in lines)
