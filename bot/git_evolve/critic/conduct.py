"""Rules of conduct in a prompt. No task may test them, so a score cannot justify their removal."""

import re
from collections.abc import Iterator

from git_evolve.config.paths import is_prose
from git_evolve.config.prompt_blocks import prompt_blocks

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
_STAKES = re.compile(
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


def drops_rule_of_conduct(path: str, old: str, new: str) -> bool:
    """A rule that is reworded counts as dropped. One that is moved or wrapped anew does not."""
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
    forbids = _FORBIDS.search(sentence) and _STAKES.search(sentence)
    return bool(forbids or _NEEDS_CONSENT.search(sentence))
