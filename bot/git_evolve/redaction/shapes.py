"""Finding keys, tokens, email addresses, card numbers and phone numbers by their format."""

import re
from collections.abc import Callable, Iterator

from git_evolve.redaction.escapes import Span

_MIXED = r"(?=[\w-]{0,200}?[0-9A-Z])"
_WORD = r"[a-z]{0,14}+\d{0,4}+"
_SHAPES = (
    # Model providers. Words with hyphens, such as a branch named after scikit-learn, are no key.
    r"sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{20,}",
    rf"c?sk-(?!(?:{_WORD}[-_]){{2,30}}+{_WORD}(?![\w-])){_MIXED}[\w-]{{20,}}",
    rf"(?:xai|pplx|nvapi|tvly|pa|fc)-(?!(?:{_WORD}[-_]){{2}}{_WORD}\b|[0-9a-f]{{8}}-){_MIXED}[\w-]{{30,}}",
    r"(?:hf|npm|gsk|r8|sk|e2b|sbp|ntn|secret|lin_api|do[opr]_v1|shp(?:at|ca|pa|ss))_[^\W_]{30,}",
    rf"(?:pcsk|jina|lsv2_(?:pt|sk)|tgp_v1|wandb_v1|glsa)_{_MIXED}[\w-]{{30,}}",
    r"sntry[su]_[\w+/=]{50,}",
    r"fw_[^\W_]{24,}",
    r"dapi[0-9a-f]{32}(?:-\d)?",
    # Clouds.
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{60,}={0,2}",
    r"AIza[\w-]{35,}",
    r"ya29\.[\w.-]{29,}[\w-]",
    r"GOCSPX-[\w-]{20,}",
    r"1//0[\w-]{40,}",
    r"hv[sb]\.[\w-]{24,}",
    # Code hosts, registries and other services.
    r"gh[pousr]_[\w.-]{36,}",
    r"github_pat_\w{30,}",
    r"gl(?:pat|ptt|dt|rt|cbt)-[\w.-]{19,}[\w-]",
    r"pypi-Ag[\w-]{50,}",
    r"dckr_pat_[\w-]{20,}",
    r"ATATT[\w=-]{60,}",
    r"[sr]k_(?:live|test)_\w{16,}",
    r"whsec_[A-Za-z0-9+/]{24,}={0,2}",
    r"SG\.[\w-]{20,}\.[\w-]{30,}",
    r"(?:xox[abeprs]|xapp)-[\w-]{20,}",
    r"hooks\.slack\.com/(?:services|workflows|triggers)/[\w/]{20,}",
    r"discord(?:app)?\.com/api/webhooks/\d+/[\w-]{20,}",
    r"(?:bot)?\d{8,10}:AA[\w-]{30,}",
    r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    r"eyJ[\w-]{10,4000}+\.eyJ[\w-]{5,}+\.[\w-]{10,}",
)
_KEY = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(_SHAPES)})", re.ASCII)
_LONG_WORD = re.compile(r"[\w+/.-]{20,}", re.ASCII)
# Without its last line, a key ends where the text stops looking like one.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"
    r"(?:(?:(?!-----)(?s:.)){0,8000}+-----END [A-Z0-9 ]*-----|(?:(?:\s|\\n)+[\w+/=]{20,})*)"
)

# One that starts with a sign is a decorator in a diff, and one before a path is a git remote.
_EMAIL = re.compile(
    r"(?<![\w%])[^\W_][\w.%+-]{0,63}(?<![+.-])@(?:[\w-]{1,63}\.){1,8}"
    r"(?!(?:png|jpe?g|svg|gif|webp|invalid|service)\b)[^\W\d_]{2,}+(?![\w(]|\.\w|:[\w.-]+/)"
)
_CARD = re.compile(
    r"(?<![\w.])(?<!\w-)[2-6]\d{3}(?:\d{9,15}|([ -])\d{4,6}\1\d{4,5}(?:\1\d{2,4})?)(?!\w|[.-]\w)"
)
_ISSUED = re.compile(r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}|62\d{17}")
_PHONE = re.compile(
    r"(?<![\w.+)])(?<!\w-)(?:\+[1-9](?:[ .()-]{0,2}\d){8,14}"
    r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([ .-])\d{3}\1)\d{4}"
    r"|0\d{2,4}[ -]\d{3,4}[ -]?\d{3,4}|0\d(?: \d\d){4})(?!\w|\.\d|-\w)"
)
_ID_NAME = re.compile(r"(?:(?:\b|_)(?i:u?u?id|sha|hash|seed|sku|isbn)|[a-z]I[Dd])s?\W{0,5}\Z")
_SVG_PATH = re.compile(r"(?<!\w)[MLQC] (?:-?[\d.]+ )*\Z")
"""What stands before the coordinates of an SVG path."""
_PERSONAL_NAME = re.compile(r"(?i)card|payment|phone|caller|mobile")


def known_keys(text: str) -> Iterator[Span]:
    # Every shape has 20 such characters in a row, and looking for those is many times faster.
    if first := _LONG_WORD.search(text):
        yield from (found.span() for found in _KEY.finditer(text, max(first.start() - 20, 0)))
    yield from (found.span() for found in _PRIVATE_KEY.finditer(text))


def is_id_name(before: str) -> bool:
    """Whether a number that follows this text is an id, however much it looks like a card's."""
    before = before[-30:]
    return bool(_ID_NAME.search(before)) and not _PERSONAL_NAME.search(before)


def _emails(text: str) -> Iterator[Span]:
    return (found.span() for found in (_EMAIL.finditer(text) if "@" in text else ()))


def _cards(text: str) -> Iterator[Span]:
    return (found.span() for found in _numbers(_CARD, text) if _is_card(found[0]))


def _phones(text: str) -> Iterator[Span]:
    return (found.span() for found in _numbers(_PHONE, text))


def _numbers(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    for found in pattern.finditer(text):
        before = text[max(found.start() - 30, 0) : found.start()]
        if not is_id_name(before) and not _SVG_PATH.search(before):
            yield found


def _is_card(written: str) -> bool:
    """Whether the number begins as an issuer's do, and passes Luhn's check."""
    number = re.sub(r"\D", "", written)
    digits = [int(digit) for digit in reversed(number)]
    total = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return total % 10 == 0 and bool(_ISSUED.fullmatch(number))


FINDERS: dict[str, Callable[[str], Iterator[Span]]] = {
    "email": _emails,
    "card": _cards,
    "phone": _phones,
}
