"""Keys and tokens that their own shape gives away."""

import re
from collections.abc import Iterator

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


def known_keys(text: str) -> Iterator[Span]:
    # Every shape has 20 such characters in a row, and looking for those is many times faster.
    if first := _LONG_WORD.search(text):
        yield from (found.span() for found in _KEY.finditer(text, max(first.start() - 20, 0)))
    yield from (found.span() for found in _PRIVATE_KEY.finditer(text))
