"""Finding secrets of any format by the name before them, or by their place in a URL or a command.

Source code is full of such names, so a value counts only if it does not read as code.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache

from git_evolve.redaction.escapes import Span


class Hint(Enum):
    """What a name says of its value."""

    SECRET = auto()
    """Any value is secret."""
    TOKEN = auto()
    """A value is secret unless it is a word or a number, as a model's tokens are."""
    CONSTANT = auto()
    """A value is secret unless it is a number or made of words, as the name of a field is."""
    KEY = auto()
    """A value is secret if it is long and random."""


_SECRET = re.compile(
    r"(?:password|passwd|passphrase|_pwd|(?:db|smtp|mail|redis|admin|user)_pass|secret|apikey"
    r"|(?:api|access|secret|private|auth|account|subscription|signing|encryption|master)_?key"
    r"|secret_key_base|secret_string|authorization)(?:_?\d+)?$"
)
_TOKEN = re.compile(
    r"(?:token|credentials?|cookies?|secrets|(?:^|_)(?:auth|jwt|pat|pwd|bearer)|sess(?:ion)?id)"
    r"(?:_?\d+)?$"
)
_KEY = re.compile(r"[a-z0-9]_key(?:_?\d+)?$")
_HARMLESS = re.compile(
    r"(?:^|_)(?:(?:next|page|pagination|continuation|sync|[eb]os|pad|unk|sep|cls|mask|stop|start"
    r"|end|max|min|per|first|last|special)_token"
    r"|(?:sort|cache|primary|foreign|partition|public|idempotency|object|s3|row|hash|dedupe?|lookup"
    r"|task|issue|project|routing|record|item|file|commit|trace|run|setup|index|unique)_key)$"
)
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")

_ENDING = (
    r"key(?:_base)?|token|secret(?:_?string)?|pass(?:word|wd|phrase)?|pwd|credentials?|cookies?"
    r"|auth(?:orization)?|jwt|pat|bearer|sess(?:ion)?id|sig(?:nature)?"
)
_NAMED = re.compile(
    rf"""(?P<ending>(?:{_ENDING})(?:_?\d{{1,3}})?)(?P<joint>
        ["'],\s{{0,40}}["']?value["']?:[ ]?  # {{"name": ..., "value": ...}}
        | \n[ ]{{1,40}}value:[ ]
        | ["'],[ ]?(?=b?["'])                # a pair in a list of headers
        | (?:["']\]?)?[ \t]{{0,40}}(?:=>|:=|=(?!=)|:(?!:))[ \t]{{0,40}}
        | >(?=[^<\n]{{1,4000}}</)
        | [ ](?!--|-\w\b)                    # after a flag
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_NAME_START = re.compile(r"[\w.-]*\Z")
_LONGEST_NAME, _SHORTEST_PHRASE = 60, 12
_VALUE = re.compile(
    r"""b?(?P<quote>["'])(?![\s,)])(?P<quoted>(?:\\.|(?!(?P=quote))[^\\\n])*+)(?P=quote)"""
    r"""|["'`]?(?P<bare>[^\s"'`\\<>\x1b]{1,8000})"""
)
_BARE_END = re.compile(r"[,;&][\w.-]+[=:].*|[,;&.:)\]}]+$")
_COOKIES = re.compile(
    r"""[A-Za-z_.$][\w.$-]{0,99}=(?:"[^"\s]+"|[^\s"'\\;]*)"""
    r"""(?:; ?[\w.$-]{1,100}=(?:"[^"\s]+"|[^\s"'\\;]*))*"""
)
_SCHEME = re.compile(r"(?i:bearer|basic|token|digest|bot|api-?key|key|negotiate|ntlm|oauth) +")
_PLACEHOLDER = re.compile(
    r"\[(?:secret|private|redacted)|\$?\{.*\}|\$\{|\$\(|\$[A-Z_]+$|<.*>$|%(?:\(\w+\))?s$|[*.…]+$"
    r"|[A-Z]+(?:_[A-Z]+)+$|(?:none|null|nil|true|false|undefined)$|(?:None|True|False|x{3,})$"
)
_WORDS = re.compile(
    r"_*(?:(?:[A-Z]?[a-z]{2,14}+(?![a-z])(?:\d(?=\.[A-Z][a-z]))?|[A-Z]{2,14}+(?![A-Za-z])"
    r"|[A-Za-z](?=[._-]))[ ._/-]*+)++T?"
)
_ARITHMETIC = re.compile(r"[\d.,+*/=-]{1,15}")
_CODE = re.compile(r"(?:[a-z_][a-z0-9_.]*|[A-Za-z_.]+)[(\[]|[a-z_.]+\)|\*?[(\[{|]")
_VARIABLE = re.compile(
    r"(?i).*\..*|(?:.*_)?(?:key|token|secret|password|credentials?|auth|cookies?)"
)

_PLACES = re.compile(
    r"\b[Bb]earer (?=[\w.~+/=-]{0,200}\d)([\w.~+/=-]{11,}[\w=])"
    r"|://[\w.~%+@$!-]{0,100}:(?![$]?\{)([^\s/\"]{1,400})@(?!sha256:)"
    r"|://(?=[\w-]{0,200}\d)([\w-]{20,400})@"
    r"|\bcurl [^\n]{0,200}?(?:-u|--user) [\"']?[^\s:]{1,100}:(?!\$)([^\s\"']{4,})"
)


@lru_cache(4096)
def hint_of(name: str) -> Hint | None:
    words = _HUMP.sub("_", name[-_LONGEST_NAME:]).lower()
    if _HARMLESS.search(words) or name == "PWD":
        return None
    if _SECRET.search(words):
        return Hint.SECRET
    if _TOKEN.search(words):
        return Hint.TOKEN
    return (Hint.CONSTANT if name.isupper() else Hint.KEY) if _KEY.search(words) else None


def is_secret(hint: Hint | None, value: str) -> bool:
    """Whether a value with such a name is secret. It must be data, such as a string in JSON."""
    if hint is None or not value.strip() or _PLACEHOLDER.match(value):
        return False
    if hint is Hint.SECRET or (hint is Hint.TOKEN and _COOKIES.fullmatch(value)):
        return True
    value = _SCHEME.sub("", value, 1)
    if " " in value or _ARITHMETIC.fullmatch(value):
        return False
    if _WORDS.fullmatch(value):
        is_phrase = len(value) >= _SHORTEST_PHRASE and not re.fullmatch(r"[A-Z]?[a-z]+", value)
        return is_phrase and (hint is Hint.TOKEN or (hint is Hint.CONSTANT and "-" in value))
    return len(value) >= (20 if hint is Hint.KEY else 6)


def named_secrets(text: str) -> Iterator[Span]:
    done = 0
    while found := _NAMED.search(text, done):
        if span := _secret_after(found):
            yield span
        done = span[1] if span else found.end()
    yield from (found.span(found.lastindex or 0) for found in _PLACES.finditer(text))


def _secret_after(found: re.Match[str]) -> Span | None:
    text, joint = found.string, found["joint"]
    before = text[max(found.start() - _LONGEST_NAME, 0) : found.start()]
    if joint == " " and "--" not in before:
        return None
    name = _NAME_START.findall(before)[0] + found["ending"]
    lead = before[: len(before) + len(found["ending"]) - len(name)]
    is_pair = "," in joint and "value" not in joint
    if joint == " " and not name.startswith("--"):
        return None
    if is_pair and not re.search(r"""[(\[]\s*b?["']\Z""", lead):
        return None
    hint, in_url = hint_of(name), joint == "=" and lead.endswith(("?", "&"))
    if in_url and re.fullmatch(r"(?i)key|(?:x-\w+-)?sig(?:nature)?", name):
        hint = Hint.TOKEN
    if hint is None or not (value := _VALUE.match(text, found.end())):
        return None
    part = "quoted" if value["quote"] else "bare"
    start, stop = value.span(part)
    if "cookie" in name.lower() and (cookies := _COOKIES.match(text, start)):
        return cookies.span()
    if scheme := _SCHEME.match(text, start):
        if not (value := _VALUE.match(text, scheme.end())):
            return None
        part, hint = "quoted" if value["quote"] else "bare", Hint.TOKEN
        start, stop = value.span(part)
    if part == "quoted":
        is_name = bool(is_pair and _WORDS.fullmatch(text[start:stop]))
        return (start, stop) if is_secret(hint, text[start:stop]) and not is_name else None
    bare = _BARE_END.sub("", value[part].partition("&")[0] if in_url else value[part])
    if len(bare) < 4 or _CODE.match(bare):
        return None
    if _WORDS.fullmatch(bare) and not in_url:  # a variable, a type or a sentence's next word
        is_argument = value[part].endswith((",", ")"))
        if name.isupper() and joint in ("=", ": ") and not is_argument:
            hint = Hint.SECRET if len(bare) >= _SHORTEST_PHRASE and joint == "=" else hint
        elif "-" not in bare and (joint != "=" or is_argument or _VARIABLE.fullmatch(bare)):
            return None
    return (start, start + len(bare)) if is_secret(hint, bare) else None
